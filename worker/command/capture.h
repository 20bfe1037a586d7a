/* A command's output on its way from two pipes to chunks, or to its result. */
#pragma once

#include "libclient/lane.h"
#include "proto/command/command.pb-c.h"

#define CAPTURE_STREAMS 2 /* indexed by Command__Chunk__Stream */

/* What a chunk holds, less room for its other fields. */
#define CAPTURE_BYTES (TASK_CHUNK_BYTES - 64)

struct capture {
    struct pipe {
        int reader, writer;
        bool widened;
        size_t size;
        uint8_t *bytes;
    } pipes[CAPTURE_STREAMS];
    uint8_t *packed;
    inspan_task *task;
    uint64_t token;
    uint32_t chunks;
    uint64_t blocked_ns; /* all the time that sending has taken */
};

/* Once for a lane. */
int capture_init(struct capture *capture, inspan_task *task, inspan_error *error);
void capture_fini(struct capture *capture);

/* Once for an attempt. Closing takes what is left in the pipes, and is needed also after a failure.
 * With `reuse` they are kept for the next. */
int capture_open(struct capture *capture, inspan_error *error);
void capture_close(struct capture *capture, bool reuse);

/* One read from `fd` for that stream; sends a chunk if that fills one. Returns what read does. */
ssize_t capture_read(struct capture *capture, int stream, int fd);

/* Adds a line of inspan's own to standard error. */
void capture_remark(struct capture *capture, const char *text);

/* Whether there are bytes that have not been sent. */
bool capture_holds(const struct capture *capture);
void capture_send(struct capture *capture);

/* Points `result` to what is held, if that is at most `most` bytes, and otherwise sends it. */
void capture_report(struct capture *capture, size_t most, Command__Result *result);
