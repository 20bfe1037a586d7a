/* Reads what a child prints, and passes it on in whole lines, so that two children's do not mix. */
#pragma once

#include "common/util.h"

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

struct output {
    uv_poll_t poll;
    int fd;
    bool paused, ended;
    bool (*on_text)(struct output *output, const uint8_t *text, size_t size); /* false pauses */
    size_t size;
    uint8_t text[16 * KIB]; /* a longer line goes in parts */
};

/* Takes the descriptor over. */
void output_open(struct output *output, uv_loop_t *loop, int fd,
                 bool (*on_text)(struct output *, const uint8_t *, size_t));

/* Passes on what the pipe holds, whether paused or not, and part of a line too. */
void output_flush(struct output *output);
void output_resume(struct output *output);
void output_close(struct output *output, uv_close_cb on_closed);
