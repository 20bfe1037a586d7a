/* Watching one launch, from its start until it has stopped or is of no more use. */
#pragma once

#include "cli/launch/inbox.h"
#include "cli/query.h"

/* How long a launch may take until its broker answers. */
#define START_TIMEOUT_MS 120000

/* How long a broker may take to answer "down". */
#define DOWN_TIMEOUT_MS 3000

struct watch {
    const struct plan *plan;
    struct inbox *inbox;   /* it awaits the launcher */
    struct query end;      /* answered only if the broker stops cleanly */
    struct process broker; /* none, if it is on another host */
    bool out_of_time;      /* it stopped because its allocation is ending */

    /* Of an island. */
    off_t position; /* in the log */
    bool first_is_here, has_left, hopeless;
};

/* Says how, and gives INSPAN_ENOCLUSTER. */
int watch_launcher_ended(const struct watch *watch, inspan_error *error);

/* Waits a little for a launch that began at `since_ms`; fails if there is no point in that. */
int watch_nap(struct watch *watch, uint64_t since_ms, inspan_error *error);

/* Returns 0 once the broker answers. */
int watch_start(struct watch *watch, inspan_error *error);

/* Passes wishes on to the broker. Returns 0 once it has stopped cleanly, or says what is wrong. */
int watch_run(struct watch *watch, inspan_error *error);
