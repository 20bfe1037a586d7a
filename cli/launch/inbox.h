/* What reaches a supervisor while it waits: wishes to stop, and the ends of its children. */
#pragma once

#include "cli/events.h"
#include "cli/launch/record.h"

#include <signal.h>

#define SIGNAL_DRAIN SIGUSR1

struct inbox {
    struct events events;
    uv_signal_t signals[5];
    const char *directory; /* where a wish may be left as a file; or NULL */
    struct process anchor; /* its end is a wish too: not every scheduler finds all of a job */
    uint64_t next_look_ms;
    enum wish wish;
    pid_t awaited; /* the child whose wait status is kept; zero once it is in `status` */
    int status;
};

/* Unblocks all signals. */
int inbox_init(struct inbox *inbox, const char *directory, inspan_error *error);
void inbox_fini(struct inbox *inbox);

/* Returns when anything may have happened, and by the deadline. */
void inbox_wait(struct inbox *inbox, uint64_t deadline_ms);
