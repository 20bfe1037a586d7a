/* The program that a command starts: noticing that it has been replaced. */
#pragma once

#include "proto/command/lookup.h"
#include "proto/frame.h"

#include <inspan/error.h>

#include <sys/stat.h>

struct binary {
    char *path;
    const uint8_t *digest; /* what it must have, or NULL */
    struct stat checked;   /* as it stood when it last had that */
};

/* Has binary_check compare it with `digest`, which must outlive it; but not if it is one of the
 * system's programs, which may well differ between nodes. */
void binary_expect(struct binary *binary, const uint8_t *digest);

/* Reads the file only if it has been touched since the last call. */
int binary_check(struct binary *binary, inspan_error *error);

/* Whether a file that exec refuses is text, which shells take for a script. */
bool binary_is_text(const char *path);
