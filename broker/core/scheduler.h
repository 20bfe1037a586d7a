/* The scheduler: a pure state machine. Events and the time go in, and actions come out. It has no
 * sockets, store, clock or globals, so a simulation runs the same code as the broker.
 *
 * Events only record what happened. EVENT_TICK decides: send one after any number of others, and
 * again at `wake_ns`. Events about a job, share or range that is gone are ignored. */
#pragma once

#include "proto/batch.h"
#include "proto/needs.h"

#include <inspan/error.h>

struct scheduler;

enum on_error {
    ON_ERROR_CONTINUE,
    ON_ERROR_STOP,
    ON_ERROR_IGNORE,
};

/* The public inspan_cause of a package that took its worker down. */
#define CAUSE_WORKER 5

struct resources {
    uint64_t cores, milli_gpus, memory;
};

/* Some of a worker's cores that share an object of a level. */
struct core_group {
    enum level level;
    uint32_t cores;
};

struct worker_terms {
    uint32_t node; /* equal for workers of one node */
    const char *host;
    struct resources resources;
    const struct core_group *groups;
    size_t group_count;
    const char *device_note; /* why it has no device, or one less; may be NULL */
    bool follower;    /* another worker of its node holds the lanes that are counted by node */
    uint64_t ends_ns; /* when its work must be over, or 0 */
};

struct job_terms {
    struct needs variants[LIMIT_VARIANTS]; /* each must be valid */
    unsigned variant_count;
    uint32_t retries;
    enum on_error on_error;
    int priority;
    uint32_t most_lanes;  /* 0 for no limit */
    uint64_t pools;       /* a bit for each pool that its lanes hold one of */
    uint64_t expected_ns; /* a package starts only where this much time is left */
    bool commands;        /* each package is a process */
    bool awaits_workers;  /* it waits if it fits none, since more may come */
    bool awaits_time;     /* it waits, and does not stop, if no worker has time for a package */
};

enum event_kind {
    EVENT_TICK,
    EVENT_DRAIN, /* start nothing more, and end each job when what runs of it has finished */

    /* `worker`: small numbers, chosen by the caller */
    EVENT_WORKER_UP, /* `worker_terms`; also when it is back, with no lanes, or has lost a device */
    EVENT_WORKER_LOST, /* `blameless` if its whole island went */

    /* `job`: chosen by the caller, and never reused */
    EVENT_JOB_OPENED, /* `job_terms` */
    EVENT_PACKAGES,   /* `batch`; indices only rise, but may have gaps */
    EVENT_INPUT_ENDED,
    EVENT_CONSUMED,    /* `bytes` of results were processed, and all below `index` */
    EVENT_JOB_ABORTED, /* `code`, `message`: kill what runs */
    EVENT_JOB_REMOVED, /* after ACTION_FINISHED */

    /* `worker` and `share` */
    EVENT_LANES,    /* `lanes`; with a `message`, a lane failed and `lanes.most` can still work */
    EVENT_RESULTS,  /* `batch`, `busy_ns` */
    EVENT_FAILURE,  /* `index`, `cause`, `message`, `killed`; `batch` may have details */
    EVENT_RETURNED, /* `index`, `count`, `late` */
};

/* Nothing in it is taken over. */
struct event {
    enum event_kind kind;
    uint64_t now_ns;
    uint32_t worker;
    uint64_t job, share;
    const struct worker_terms *worker_terms;
    const struct job_terms *job_terms;
    const struct batch *batch;
    uint64_t index, count, bytes, busy_ns;
    int code;
    uint32_t cause;
    const char *message;
    bool blameless, killed, late;
    struct {
        uint32_t serial, held, ready, most;
        uint64_t startup_ns;
    } lanes;
};

enum action_kind {
    /* To `worker`, about `share` of `job` */
    ACTION_GRANT,  /* `grant` */
    ACTION_ASSIGN, /* `batch`, `assign` */

    /* To the client of `job` */
    ACTION_WINDOW,   /* `window` */
    ACTION_RESULTS,  /* `batch`, from `worker` */
    ACTION_FAILURE,  /* `failure`, `message`, on `worker`; details in `batch.data` */
    ACTION_NOTICE,   /* `message`, about `worker` */
    ACTION_FINISHED, /* `code`, `message`; the job's last action. Failed packages alone make no code
                      */
};

struct action {
    enum action_kind kind;
    uint32_t worker;
    uint64_t job, share;
    struct batch batch;
    char *message;
    union {
        struct {
            uint32_t variant, lanes, serial;
            bool recall, abort;
        } grant;
        struct {
            uint32_t lane_count, attempt;
            uint64_t patience_ns;
        } assign;
        struct {
            uint64_t packages, bytes;
        } window;
        struct {
            uint64_t index;
            uint32_t cause, attempts;
        } failure;
        int code;
    };
};

/* Starts zeroed. Steps add to it. */
struct actions {
    struct action *items;
    size_t count, capacity;
    uint64_t wake_ns; /* set by a tick: when the next is due without any event; 0 for never */
};

/* Share ids count up from `first_share`, so that no two incarnations of a broker use the same. */
struct scheduler *scheduler_create(uint64_t first_share);
void scheduler_destroy(struct scheduler *scheduler);

/* Before the first step. Pools are numbered from 0. */
void scheduler_add_pool(struct scheduler *scheduler, uint32_t count);

void scheduler_step(struct scheduler *scheduler, const struct event *event,
                    struct actions *actions);

/* Releases the batches and messages, and empties the list. */
void actions_clear(struct actions *actions);
void actions_fini(struct actions *actions);
