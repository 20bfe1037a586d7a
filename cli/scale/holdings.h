/* The batch jobs that this process has submitted and not seen end. No other is ever cancelled.
 *
 * The broker says which of them have joined; the scheduler is asked only while one has not. */
#pragma once

#include "cli/scale/policy.h"
#include "cli/scale/queue.h"
#include "common/list.h"

#include <jansson.h>

struct holdings {
    const struct queue *queue;
    const char *const *words; /* the user's; or NULL */
    const char *directory, *self;
    uint64_t poll_ms;
    bool quiet;
    struct policy policy;

    struct list entries; /* oldest first */
    uint64_t polled_ms;
    bool accepted; /* the scheduler has taken a submission */
    bool deaf;     /* it did not answer the last time */
    json_t *kinds; /* what the largest allocation so far brought; NULL before the first */
};

void holdings_init(struct holdings *holdings);

/* Cancels what has not joined. The others leave by themselves when they have no work. */
void holdings_fini(struct holdings *holdings);

/* Brings it up to date with the broker's summary and, if that is due, with the scheduler. */
void holdings_update(struct holdings *holdings, const json_t *summary);

struct census holdings_census(const struct holdings *holdings);

/* Reports a refusal, and returns false. If the first submission is refused for good, `error` is set
 * instead. */
bool holdings_submit(struct holdings *holdings, inspan_error *error);

/* The newest go. */
void holdings_cancel_queued(struct holdings *holdings, unsigned count);
