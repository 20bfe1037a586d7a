#include "cli/scale/policy.h"

#include "common/util.h"

static unsigned excess(unsigned a, unsigned b)
{
    return a - MIN(a, b);
}

/* A place in the queue is dear, so a lull does not cost it. */
static unsigned to_cancel(struct policy *policy, unsigned surplus, uint64_t now_ms)
{
    if (!policy->in_surplus)
        policy->surplus_since_ms = now_ms;
    const bool due = now_ms - policy->surplus_since_ms >= policy->idle_ms;
    policy->in_surplus = surplus > 0 && !due;
    return due ? surplus : 0;
}

/* After a failure, one allocation at a time shows whether things have mended. */
static unsigned to_submit(const struct policy *policy, struct census census, unsigned demand)
{
    const unsigned coming = census.queued + census.spare;
    const unsigned room = excess(policy->most, coming + census.working + census.leaving);
    const unsigned at_once = policy->failures ? excess(1, coming) : POLICY_MOST_AT_ONCE;
    return MIN(MIN(excess(demand, coming), room), at_once);
}

struct decision policy_decide(struct policy *policy, struct census census, unsigned demand,
                              uint64_t now_ms)
{
    const unsigned surplus = excess(census.queued, excess(demand, census.spare));
    return (struct decision){
        .submit = now_ms < policy->resume_ms ? 0 : to_submit(policy, census, demand),
        .cancel = to_cancel(policy, surplus, now_ms),
        .give_up = policy->failures >= POLICY_MOST_FAILURES &&
                   census.queued + census.spare + census.working + census.leaving == 0,
    };
}

/* Allocations that fail together are one failure. */
void policy_note(struct policy *policy, enum experience experience, uint64_t now_ms)
{
    if (experience == EXPERIENCE_WORKED) {
        policy->setbacks = policy->failures = 0;
        return;
    }
    if (now_ms < policy->resume_ms)
        return;
    const uint64_t pause_ms = policy->pause_ms << MIN(policy->setbacks, 20);
    policy->resume_ms = now_ms + MIN(pause_ms, POLICY_LONGEST_PAUSE_MS);
    policy->setbacks++;
    policy->failures += experience == EXPERIENCE_FAILED;
}
