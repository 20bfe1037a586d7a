/* The inside of a model worker. */
#pragma once

#include "tests/simulation/simulation.h"

struct sim_share {
    struct list node;
    uint64_t id;
    struct sim_worker *worker;
    struct sim_client *client;
    uint32_t variant;
    const struct needs *needs;
    uint32_t granted, serial, held, ready;
    uint32_t most; /* that can work, after faults */
    bool changed;  /* the broker must be told of its lanes */
    const char *fault;
    struct list lanes;
    struct list queue; /* batches that no lane has yet */
    struct timer patience;
};

struct lane {
    struct list node;
    struct sim_share *share;
    struct timer timer;
    bool ready;
    uint32_t group_cores[MOST_GROUPS];
    uint32_t devices; /* a bit for each */
    struct range *current, *next;
    uint64_t started_ns;
};

/* ---- room.c: which cores and devices a lane gets ---- */

uint32_t room_groups(const struct worker_plan *plan);
uint32_t room_group_cores(const struct worker_plan *plan, uint32_t group);
uint32_t room_devices(const struct sim_worker *worker);
/* How many such lanes it could hold if it were empty. */
uint32_t room_capacity(const struct sim_worker *worker, const struct needs *needs);
bool room_take(struct sim_worker *worker, const struct needs *needs, struct lane *lane);
void room_release(struct sim_worker *worker, const struct needs *needs, const struct lane *lane);

/* ---- lanes.c: shares and their lanes ---- */

void lanes_on_letter(void *user, struct letter *letter);
void lanes_tell(struct sim_share *share, struct event event, struct batch batch);
/* Ends, starts and feeds lanes, and reports what has changed. */
void lanes_settle(struct sim_worker *worker);
void lanes_fault(struct sim_share *share, uint32_t most, const char *fault);
void lanes_drop_all(struct sim_worker *worker);
void lane_end(struct lane *lane);

/* ---- executor.c: what becomes of batches ---- */

void executor_feed(struct sim_share *share);
void executor_on_patience(struct timer *timer);
void executor_give_back(struct sim_share *share, bool late);

/* Somebody kills it; or its device fails, which is no package's failure. Both end the lane. */
void executor_kill(struct lane *lane);
void executor_lose_device(struct lane *lane);
