/* Prints a job's packages as their outcomes come, under a progress bar, and keeps count. */
#pragma once

#include "cli/jobs/feeder.h"
#include "cli/jobs/ledger.h"
#include "cli/jobs/printer.h"

struct delivery {
    struct flow *flow;
    struct feeder *feeder; /* NULL for a reader */
    const struct command *command;
    const char *reference; /* NULL if the job is attached */
    enum format format;
    enum liveness liveness;
    bool progress;
    const struct spans *only; /* NULL prints all */
    bool only_failed;

    struct ledger ledger;
    struct spans succeeded; /* of an attached job */
};

/* Returns when the flow is over; how the job ended is its `error`. Fails if the session is halted
 * or output is missing. Either way the caller ends with delivery_fini. */
int delivery_run(struct delivery *delivery, inspan_error *error);

/* The same through a reader of `job`, which is up to date afterwards if it `follows`. */
int delivery_read(struct delivery *delivery, struct session *session, struct job *job, bool follows,
                  inspan_error *error);

void delivery_fini(struct delivery *delivery);
