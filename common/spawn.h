/* Starting children with posix_spawn, which is safe after MPI_Init where fork is not. */
#pragma once

#include <inspan/error.h>

#include <stdbool.h>
#include <sys/types.h>

struct spawn {
    const char *path; /* looked up on PATH if it has no slash */
    char *const *argv;
    char *const *envp;     /* default: this process's */
    const char *directory; /* default: this process's */
    /* What become the child's descriptors 0 to 4. Zero gives /dev/null, or past 2 nothing. */
    int fds[5];
    bool new_session; /* otherwise the child leads a new process group */
};

/* The child has default signal handling and inherits no other descriptor. */
int spawn_child(const struct spawn *spawn, pid_t *pid, inspan_error *error);

/* Describes a wait status, as in "was killed by signal 11 (Segmentation fault)". Returns `out`. */
char *spawn_describe_status(char *out, size_t size, int status);

/* Opens /dev/null as those of descriptors 0 to 2 that are closed. libuv aborts if it gets one of
 * them, and what the program prints would go into a socket. */
void spawn_fill_standard_fds(void);

/* Raises this process's soft limit on open files to the hard one. */
void spawn_raise_file_limit(void);
