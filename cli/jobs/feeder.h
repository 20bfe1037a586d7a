/* Sends a recipe's packages as they come, and as the job has room for them. */
#pragma once

#include "cli/jobs/recipe.h"

struct feeder {
    struct recipe *recipe;
    struct flow *flow;
    uint64_t index;   /* of the source's next package */
    uint64_t skipped; /* by --only, since the last that was sent */
    uint64_t carried; /* results that --update kept */
    bool over;
    bool complete;      /* the source has no more */
    inspan_error error; /* the source's */
};

/* Opens the job. Either way the caller ends with flow_close. */
int feeder_open(struct feeder *feeder, struct recipe *recipe, struct flow *flow, bool detached,
                inspan_error *error);

/* Never waits for long. Returns whether more could be sent at once.
 *
 * After an error of the source, an attached job still finishes what it has; a kept one must not
 * take that for all, and so its flow gets the error. */
bool feeder_step(struct feeder *feeder);

/* Stores the whole job, and gives it. An unnamed one that is not stored whole is forgotten. */
int feeder_submit(struct recipe *recipe, struct job *job, inspan_error *error);

/* For --dry-run: prints what would be run. */
int feeder_rehearse(struct recipe *recipe, inspan_error *error);
