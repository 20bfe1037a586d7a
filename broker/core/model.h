/* The scheduler's state. Only broker/core/ changes it; status reports and tests may read it.
 *
 * A package of a running job is in exactly one place: the job's `pending` or `suspects`, a share's
 * `ranges`, or a node's `held` failures. */
#pragma once

#include "broker/core/scheduler.h"
#include "common/clock.h"
#include "proto/range.h"

#include <uthash.h>

/* Something that only so many lanes may use at once. */
struct pool {
    uint64_t count, granted, held;
};

struct scheduler {
    struct worker **workers; /* by id, with gaps */
    uint32_t worker_slots;
    bool several_nodes;
    struct job *jobs;
    struct share *shares;
    uint64_t next_share;
    bool draining;
    struct pool pools[LIMIT_POOLS];
    unsigned pool_count;
    struct list pooling; /* jobs that use a pool */

    struct list waiting;     /* jobs that want more lanes, the longest unserved first */
    struct list doubting;    /* jobs that hold failures */
    struct list roomy;       /* workers with a free core */
    struct list promising;   /* workers that are making room for a job */
    struct list idle_shares; /* shares with a ready lane that has nothing to do */
    struct list dirty_jobs, dirty_workers, dirty_shares;
    uint64_t review_ns; /* when time alone may next change something */

    /* During a step. */
    uint64_t now_ns;
    struct actions *actions;
};

struct worker {
    uint32_t id, node;
    char *host, *device_note;
    bool up, follower;
    uint64_t ends_ns;
    struct resources total, used;
    struct core_group *groups;
    size_t group_count;
    struct list shares, promises;
    uint64_t outstanding, done;
    struct share *isolator; /* it runs suspects of this share's job, and nothing else */
    struct list in_roomy, in_promising, in_dirty;
};

/* One of a job's alternative needs, and so one kind of lane. */
struct variant {
    struct needs needs;
    double package_ns; /* 0 until measured */
    uint64_t startup_ns;
    uint64_t lanes, active, vacant, outstanding; /* sums over its shares */
    uint64_t promised, done;
    bool wanting;
    struct list starved; /* shares with a ready lane that has no package */
    struct list hungry;  /* shares with room for prefetched work */
};

enum job_state {
    JOB_RUNNING,
    JOB_CLOSING, /* waits for its lanes to end */
    JOB_FINISHED,
};

struct job {
    uint64_t id;
    UT_hash_handle hh;
    enum job_state state;
    inspan_error error;
    uint32_t retries;
    enum on_error on_error;
    int priority;
    struct variant variants[LIMIT_VARIANTS];
    unsigned variant_count;
    uint64_t most_lanes, pools, expected_ns;
    bool commands, awaits_workers, awaits_time;

    struct list pending;
    struct list suspects; /* workers were lost with them, so they run alone */
    uint64_t pending_count, suspect_count, outstanding, held_count;
    bool input_ended;
    uint64_t limit; /* packages from here on are dropped */
    uint64_t submitted, done, failed;

    double package_weight, result_weight; /* recent means */
    uint64_t package_bytes;               /* the weight of all that it holds */
    uint64_t result_bytes;                /* sent to the client, and not yet consumed */
    uint64_t floor;                       /* the lowest index that the client has not consumed */
    uint64_t window_packages, window_bytes, result_window;

    struct list shares;
    uint64_t cores; /* granted or promised */
    uint64_t lanes, held_lanes;
    bool demanding;      /* it has work for more lanes, whatever its quota */
    uint64_t yielded_ns; /* when it last gave a lane up for a pool */
    struct share *isolator;
    struct cap *caps;     /* by worker */
    struct trust *trusts; /* by node */
    struct list doubted;  /* trusts that hold failures */
    struct list trials;
    char *last_fault;
    struct list in_waiting, in_doubting, in_pooling, in_dirty;
};

#define SHARE_BOOKMARK_BITS 8

/* The lanes of one job and variant on one worker. */
struct share {
    uint64_t id;
    UT_hash_handle hh;
    struct job *job;
    struct variant *variant;
    struct worker *worker;
    uint32_t lanes; /* granted; once 0, it only ends */
    uint32_t held;  /* that the worker may still have: their resources count as used */
    uint32_t ready;
    uint32_t unplaced; /* granted, but no one device or cache there has room for them yet */
    uint32_t serial;
    bool recall, abort; /* for the next grant */
    bool stalled;       /* it gave work back late, and has finished nothing since */
    struct list ranges; /* one for each batch that a lane is to get */
    uint64_t batches, outstanding;
    uint64_t granted_ns, idle_since_ns;
    struct list in_job, in_worker, in_starved, in_hungry, in_idle, in_dirty;
    /* Most of `ranges`, hashed by their first index. Lanes finish in any order, and in a large
     * cluster every step along the list misses the cache. */
    struct range *bookmarks[1 << SHARE_BOOKMARK_BITS];
};

/* How many lanes of each variant can work for a job on a worker, after faults there. */
struct cap {
    uint32_t worker;
    UT_hash_handle hh;
    uint32_t lanes[LIMIT_VARIANTS];
    char *fault;
    bool untold; /* the client has yet to hear of it */
};

/* A package that has had its last attempt. */
struct failure {
    struct list node;
    struct range *range;
    uint32_t worker, cause;
    char *message;
    struct slice details;
};

enum standing {
    STANDING_FREE,
    STANDING_ON_TRIAL, /* another node is running a package that this one failed */
    STANDING_SET_ASIDE,
};

/* What a job knows of a node. */
struct trust {
    uint32_t node;
    UT_hash_handle hh;
    enum standing standing;
    uint32_t worker; /* of the node's, the one that last failed */
    bool proven;     /* it has succeeded at something, or failed only what others fail too */
    uint64_t streak, streak_limit; /* failures in a row */
    struct list held;              /* those of them that may yet prove the node's fault */
    uint64_t held_count, held_since_ns;
    char *reason;
    struct list in_doubted;
};

struct job *scheduler_job(const struct scheduler *scheduler, uint64_t id);

static inline uint32_t share_active(const struct share *share)
{
    return MIN(share->ready, share->lanes);
}

static inline uint32_t share_placed(const struct share *share)
{
    return share->lanes - share->unplaced;
}

/* How many of a job's pending packages its credit lets out now. */
uint64_t job_runnable(const struct job *job);

/* How many such lanes the worker could hold if it were empty. */
uint64_t worker_capacity(const struct worker *worker, const struct needs *needs);

/* Whether a lane there could finish `count` more of the job's packages before the worker ends. */
bool worker_has_time(const struct scheduler *scheduler, const struct worker *worker,
                     const struct job *job, const struct variant *variant, double count);

/* How many more lanes the job's limit and its pools allow. */
uint64_t quota_room(const struct scheduler *scheduler, const struct job *job);
