/* The file of --output while it has a temporary name, beside its own. */
#pragma once

#include "worker/command/den.h"

#include <stdint.h>

/* Zeroed, it is closed. */
struct draft {
    char *path;
    int fd;
};

/* Makes the target's directory if it is missing. `token` makes the name unique. */
int draft_open(struct draft *draft, const struct den *den, const char *target, uint64_t token,
               inspan_error *error);

/* Puts it on disk, so that no accepted output is lost in a crash; a full disk may show only now. */
int draft_sync(const struct draft *draft, const char *target, inspan_error *error);

int draft_publish(const struct draft *draft, const char *target, inspan_error *error);

/* Removes it, unless it was published. */
void draft_close(struct draft *draft, const struct den *den);
