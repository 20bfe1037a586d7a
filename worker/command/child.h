/* Starting a command. Unlike posix_spawn this can make it die with its executor, and it saves the
 * hundred system calls that reset signal handlers: the executor has none, and ignores no signal. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct child {
    const char *path;
    char *const *arguments, *const *environment;
    const char *directory; /* or NULL */
    int out, err;          /* above 2 */
};

struct child_failure {
    int number; /* errno */
    enum {
        CHILD_NO_PROCESS,
        CHILD_NO_DIRECTORY,
        CHILD_NO_PROGRAM,
    } step;
};

/* Returns its number, which is also its process group's, or 0 and why. It gets this process's
 * standard input, and no other descriptor that closes on exec. For the main thread only. */
pid_t child_start(const struct child *child, struct child_failure *failure);
