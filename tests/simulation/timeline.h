/* Simulated time: timers, and ordered links with delay. Timers that are due together fire in the
 * order in which they were set, so a seed always gives the same run. */
#pragma once

#include "broker/core/scheduler.h"
#include "common/clock.h"
#include "common/list.h"

#define NEVER UINT64_MAX

struct timer {
    void (*fire)(struct timer *timer);
    uint64_t due_ns, order;
    size_t place; /* in the heap, from 1; 0 if it is not set */
};

/* Starts zeroed. */
struct timeline {
    uint64_t now_ns, orders, random;
    uint64_t delay_ns, jitter_ns; /* of every link */
    struct timer **heap;
    size_t count, capacity;
};

uint64_t scramble(uint64_t number);
uint64_t random_below(struct timeline *timeline, uint64_t bound);

/* NEVER stops it. */
void timer_set(struct timeline *timeline, struct timer *timer, uint64_t due_ns);

/* Fires the next timer, unless there is none up to `until_ns`. */
bool timeline_step(struct timeline *timeline, uint64_t until_ns);
void timeline_fini(struct timeline *timeline);

/* To the broker an event, and from it an action. Either way the batch is `action.batch`, and the
 * letter owns that and `action.message`. */
struct letter {
    struct list node;
    uint64_t sent_ns, due_ns;
    struct event event;
    struct action action;
};

struct link {
    struct timeline *timeline;
    struct timer timer;
    struct list letters;
    uint64_t stalled_until_ns;
    void (*deliver)(void *user, struct letter *letter);
    void *user;
};

void link_init(struct link *link, struct timeline *timeline,
               void (*deliver)(void *user, struct letter *letter), void *user);
void link_post(struct link *link, const struct letter *letter);
void link_stall(struct link *link, uint64_t until_ns);

/* Loses all that is in flight. */
void link_cut(struct link *link);
