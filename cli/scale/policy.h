/* When to submit, when to cancel and when to give up. It has no clock and does nothing itself. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define POLICY_MOST_AT_ONCE 8
#define POLICY_MOST_FAILURES 5
#define POLICY_LONGEST_PAUSE_MS 600000

struct policy {
    unsigned most;     /* allocations, queued or running */
    uint64_t idle_ms;  /* for which a queued one may be needless */
    uint64_t pause_ms; /* after a first setback; it doubles */

    unsigned setbacks, failures; /* in a row */
    uint64_t resume_ms;
    bool in_surplus;
    uint64_t surplus_since_ms;
};

/* Our allocations that the scheduler may still hold. */
struct census {
    unsigned queued;
    unsigned spare; /* running, and about to join or without work */
    unsigned working;
    unsigned leaving; /* cancelled, or gone from the broker */
};

struct decision {
    unsigned submit;
    unsigned cancel; /* of those queued */
    bool give_up;
};

/* `demand` is how many allocations could be kept busy besides those that are working. */
struct decision policy_decide(struct policy *policy, struct census census, unsigned demand,
                              uint64_t now_ms);

enum experience {
    EXPERIENCE_WORKED,   /* an allocation has finished its first package */
    EXPERIENCE_DEFERRED, /* the scheduler takes no more for now */
    EXPERIENCE_FAILED,   /* a submission, or an allocation */
};

void policy_note(struct policy *policy, enum experience experience, uint64_t now_ms);
