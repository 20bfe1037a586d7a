/* A cluster in simulated time: the real scheduler between model clients and model workers.
 *
 * A test adds workers and jobs, lets time pass, and causes mishaps in between. The invariants are
 * checked after every step of the scheduler, and sim_finish() judges how each job ended. */
#pragma once

#include "broker/core/model.h"
#include "tests/simulation/timeline.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MOST_JOBS 16
#define MOST_DEVICES 8
#define MOST_GROUPS 8
#define POOL_COUNT 4 /* of the one pool that every simulated cluster has */

struct worker_plan {
    uint32_t cores, gpus;
    uint64_t memory;
    uint32_t l3_cores; /* in each L3 cache; 0 for all */
    bool same_node;    /* as the worker before */
    uint64_t ends_ns;
    bool setup_fails;
    bool broken; /* it fails every package at once */
};

struct stretch {
    uint64_t first, count;
};

/* Zero means the default, or none. Indices count from `first`. */
struct job_plan {
    struct job_terms terms; /* by default, one core a package */
    uint64_t first, count;
    uint64_t package_bytes, result_bytes;
    uint64_t package_ns[LIMIT_VARIANTS], startup_ns;
    unsigned spread; /* a package takes up to 2^spread times as long */
    struct stretch slow;
    uint64_t slow_ns;
    uint64_t giant, giant_bytes; /* one result of another size */

    /* One package in so many... */
    uint32_t failing;      /* always fails, half of them with a crash */
    uint32_t flaky;        /* fails on its first attempt, or its first two */
    struct stretch deadly; /* these take their workers down */
    bool setup_fails;

    uint64_t window, chunk; /* the client's own window, and its largest batch */
    uint64_t build_ns, process_ns;
    uint64_t first_wave; /* so many are processed before any more are written */
    bool unordered;
};

struct sim_client {
    struct sim *sim;
    uint64_t id;
    struct job_plan plan;
    struct link up, down;
    struct timer timer;
    struct list unanswered, results, failures;
    uint64_t written, processed, unanswered_bytes, unreported_bytes, stop_index;
    uint64_t window_packages, window_bytes;
    bool paused, ended, cancelled, finished;

    /* What the test knows besides. */
    struct list open; /* packages that the broker has been given, and has not answered */
    struct record {
        uint8_t failures, kills;
    } * records; /* for each package, unless there are very many */
    uint64_t largest_window_bytes, largest_result_window, peak_bytes;
    uint64_t done_by[LIMIT_VARIANTS], lane_starts, done, failed, wronged;
    uint64_t opened_ns, wave_ns, first_result_ns, last_result_ns, finished_ns;
    inspan_error error;
    char *notices;
};

struct sim_worker {
    struct sim *sim;
    uint32_t id, node;
    struct worker_plan plan;
    struct link up, down;
    struct list shares;
    uint32_t group_used[MOST_GROUPS], device_used[MOST_DEVICES], lost_devices;
    uint64_t memory_used;

    enum {
        WORKER_ALIVE,
        WORKER_SILENT,
        WORKER_LOST
    } state;
    struct timer timer;
    uint64_t absence_ns;
    bool blameless, poisoned;
    bool unsteady; /* it has been lost, or has lost a device */
};

struct sim {
    char name[64];
    struct timeline timeline;
    struct blob blob; /* stands for the bytes of every batch; nobody reads them */
    struct sim_worker **workers;
    struct sim_client *clients[MOST_JOBS];
    uint32_t worker_count, client_count;
    uint64_t cores;

    /* A test may set these. */
    uint64_t tick_delay_ns, silence_ns;
    uint64_t check_every; /* steps */
    bool merging;         /* workers merge neighbouring results */
    bool tracing;

    struct scheduler *scheduler;
    struct actions actions;
    struct timer tick;
    uint64_t steps, restarts;
    uint64_t progress_ns, vain_starts; /* the last answer or mishap; lanes started since */
    bool draining;
};

/* ---- simulation.c ---- */

struct sim *sim_create(const char *name, uint64_t seed);
void sim_run_for(struct sim *sim, uint64_t duration_ns);
void sim_run_steps(struct sim *sim, uint64_t steps);
void sim_await(struct sim *sim, const struct sim_client *client);
/* Runs until all jobs have ended and all is quiet, and judges them. */
void sim_finish(struct sim *sim);
void sim_destroy(struct sim *sim);
void sim_progress(struct sim *sim);

static inline uint64_t sim_now(const struct sim *sim)
{
    return sim->timeline.now_ns;
}

_Noreturn void sim_fail(const struct sim *sim, const char *file, int line, const char *condition);
#define EXPECT(sim, condition)                                                                     \
    ((condition) ? (void)0 : sim_fail(sim, __FILE__, __LINE__, #condition))

/* ---- broker.c ---- */

void broker_start(struct sim *sim);
void broker_step(struct sim *sim, struct event event);
/* What links to the broker deliver to; `user` is the simulation. */
void broker_receive(void *user, struct letter *letter);
void broker_drain(struct sim *sim);
void broker_restart(struct sim *sim);

/* ---- client.c ---- */

struct sim_client *sim_add_job(struct sim *sim, struct job_plan plan);
void client_destroy(struct sim_client *client);
void client_reconnect(struct sim_client *client);
void client_pause(struct sim_client *client, bool paused);
void client_cancel(struct sim_client *client);

/* ---- worker.c ---- */

/* Returns the first. */
struct sim_worker *sim_add_workers(struct sim *sim, uint32_t count, struct worker_plan plan);
void worker_remove(struct sim_worker *worker);
void worker_advertise(struct sim_worker *worker);
void worker_rejoin(struct sim_worker *worker);

/* It is back, empty, `absence_ns` after the broker has given it up; or NEVER. */
void worker_die(struct sim_worker *worker, uint64_t absence_ns, bool blameless);
/* If that is longer than the broker waits, it is given up, and its old messages arrive later. */
void worker_freeze(struct sim_worker *worker, uint64_t duration_ns);
void worker_lose_device(struct sim_worker *worker);
void worker_kill_executor(struct sim_worker *worker);

/* ---- workload.c: what a plan says of each package ---- */

enum fate {
    FATE_SUCCESS,
    FATE_ERROR,
    FATE_CRASH,
    FATE_DEADLY,
};

enum fate workload_fate(const struct job_plan *plan, uint64_t index, uint32_t attempt);
/* How long a package takes. `alike` becomes at most how many from it on have its time, fate and
 * size of result. */
uint64_t workload_ns(const struct job_plan *plan, unsigned variant, uint64_t index,
                     uint64_t *alike);
uint64_t workload_result_bytes(const struct job_plan *plan, uint64_t index);

/* Items of `size` bytes, at addresses that tell their job and index. */
struct batch workload_batch(struct sim_client *client, uint64_t first, uint64_t count,
                            uint64_t size);
void workload_check(struct sim_client *client, const struct batch *batch, uint64_t size);

/* Removes these from a list of ranges, which must have them all. */
void workload_strike(struct sim *sim, struct list *ranges, uint64_t first, uint64_t count);

/* ---- invariants.c, verdict.c and trace.c ---- */

void check_invariants(struct sim *sim);

/* Called for the ACTION_FAILURE of a step, and when all is over. */
void judge_failure(struct sim_client *client, const struct action *action);
void judge_job(const struct sim_client *client);

void trace_step(const struct sim *sim, const struct event *event);
void trace_state(const struct sim *sim);
