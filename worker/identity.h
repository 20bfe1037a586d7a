/* When an idle executor may stand in for a new one. */
#pragma once

#include "proto/frame.h"

#include <inspan/error.h>

#include <sys/stat.h>

/* Bytes that are equal only if starting this job's program would give the same process. */
struct slice identity_of(const Wire__Job *spec, char *const *environment);

/* Of the last file that was hashed. Zeroed, it is empty. */
struct known_file {
    struct stat status;
    uint8_t digest[DIGEST_BYTES];
};

/* Fails if the file that a job names as its executor is not the one that it was submitted with.
 * This is for programs that may be scripts or wrappers, and so cannot vouch for themselves. */
int identity_check_file(const Wire__Job *spec, struct known_file *known, inspan_error *error);

#define PROGRAM_DIFFERS                                                                            \
    "the program differs from the one that submitted the job: it was rebuilt, or this node has "   \
    "another copy"

/* Whether a library that a process has loaded was replaced since. */
bool identity_is_stale(pid_t pid);
