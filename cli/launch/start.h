/* Getting a cluster up. Of any number of processes that try at once, one starts a supervisor, and
 * the others wait for its broker. */
#pragma once

#include "cli/launch/plan.h"

#include <sys/types.h>

struct start {
    pid_t supervisor; /* zero if somebody else started the cluster */
    int report;
    bool until_idle; /* that other cluster ends when it is idle */
};

/* A supervisor is a fork, and must not hold what the caller left open. Call this before libuv opens
 * anything of its own. */
void start_close_inherited(void);

/* Returns 0 once a broker answers. Fails with INSPAN_EINVAL, INSPAN_ENOCLUSTER or, at the end of an
 * allocation, INSPAN_ESTOPPED. */
int start_cluster(struct plan *plan, struct start *start, inspan_error *error);

/* The same for an island: returns 0 once it has joined the directory's broker. */
int start_island(struct plan *plan, struct start *start, inspan_error *error);

/* Waits until the cluster that this process started has ended; fails if it was given up, or
 * time ran out. */
int start_await_end(struct start *start, inspan_error *error);

/* The signal that this process got, and passed on to its supervisor as a wish to stop; or zero. */
int start_interruption(void);
