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

/* Returns 0 once a broker answers. Fails with INSPAN_EINVAL or INSPAN_ENOCLUSTER. It forks, so no
 * descriptor above standard error should be open. */
int start_cluster(const struct plan *plan, struct start *start, inspan_error *error);

/* Waits until the cluster that this process started has ended; fails if it was given up. */
int start_await_end(struct start *start, inspan_error *error);

/* The signal that this process got, and passed on to its supervisor as a wish to stop; or zero. */
int start_interruption(void);
