/* The inside of a worker. The broker grants it shares of jobs; a share has lanes; a lane has a
 * placement and an executor. Handlers only record what happened, and mark a share as changed: it is
 * brought up to date once, before the loop sleeps. */
#pragma once

#include "common/clock.h"
#include "proto/claims.h"
#include "proto/range.h"
#include "worker/executor.h"
#include "worker/placement.h"
#include "worker/worker.h"

#include <inspan.h>

#include <uthash.h>

struct worker_rank {
    struct hub *hub;
    struct link *link;
    struct inventory *inventory;
    struct executors *executors;
    uint64_t incarnation;
    struct guest *guests; /* by handle */
    struct stake *stakes; /* by id */

    uv_timer_t beat, tick;
    uint64_t tick_ns; /* when it is due, or 0 */
    struct watch watch;

    bool stopping;
    inspan_error error;
    int closing;
    void (*on_stopped)(void *user, const inspan_error *error);
    void *user;
};

/* A job, as a worker knows it. */
struct guest {
    uint64_t handle;
    UT_hash_handle hh;
    struct worker_rank *worker;
    Wire__Job *spec;
    struct slice small_shared; /* the shared data, if it came with the job */
    struct list copies;
    uint64_t printed_bytes; /* that the broker has not given credit for */
    uint64_t credited_ns;   /* when it last gave some */
    bool slow_start_mentioned;
    uint64_t avoid[LIMIT_VARIANTS]; /* devices that did not work for it */
};

/* A share, as a worker knows it. */
struct stake {
    uint64_t id;
    UT_hash_handle hh;
    struct worker_rank *worker;
    struct guest *guest;
    uint32_t variant;
    struct needs needs;
    uint32_t granted, serial;
    bool over;   /* the broker has ended it */
    bool warned; /* that time is running out: no failure counts any more */
    struct list lanes;
    unsigned restarts; /* executors lost outside any package, in a row */

    struct list queue; /* packages that no lane has */
    uint64_t queued;
    uint32_t lane_count;

    struct list outbox; /* results that wait for their neighbours */
    uint32_t outbox_pieces;
    uint64_t outbox_count, outbox_busy_ns;

    struct {
        uint32_t serial, held, ready;
    } reported;
    uint64_t startup_ns;
    struct chore update, send_outbox;
};

enum lane_state {
    LANE_FETCHING, /* the shared data */
    LANE_GREETING,
    LANE_SETTING_UP,
    LANE_READY,
    LANE_TEARING_DOWN,
    LANE_DYING,
};

/* A batch in an executor's hands. */
struct run {
    uint64_t first;
    unsigned slot;
    struct range *range; /* what is neither answered nor taken back; NULL if nothing */
};

struct lane {
    struct list node;
    struct stake *stake;
    enum lane_state state;
    struct placement *placement;
    struct executor *executor;
    struct run runs[CLAIM_SLOTS]; /* oldest first */
    unsigned run_count, next_slot;
    uint64_t started_ns;
    uint64_t deadline_ns; /* it is not wanted, and is killed if it has not ended by then */
    uint64_t watched_index, watched_since_ns, looked_ns;
    bool timed_out;
    unsigned owed_credits; /* for chunks of output */
};

/* ---- worker.c ---- */

/* Has the stakes' clocks looked at no later than that. */
void worker_tick_by(struct worker_rank *worker, uint64_t when_ns);
void worker_advertise(struct worker_rank *worker);

/* Has every stake look at its lanes again, since room, data or credit has come. */
void worker_update_stakes(struct worker_rank *worker);

/* ---- guest.c ---- */

struct guest *guest_find(const struct worker_rank *worker, uint64_t handle);
bool guest_create(struct worker_rank *worker, const Wire__Job *spec, const struct slice *shared);
void guest_destroy(struct guest *guest);

/* The shared data for a lane there, or NULL while it is being fetched. */
const struct slice *guest_shared(struct guest *guest, const struct placement *placement);
bool guest_on_shared(struct guest *guest, const Wire__Shared *shared, const struct slice *data);

void guest_print(struct guest *guest, const uint8_t *text, size_t size);
void guest_pass_on(struct guest *guest, Wire__Printed printed);
bool guest_may_print(const struct guest *guest);

/* ---- stake.c ---- */

struct stake *stake_find(const struct worker_rank *worker, uint64_t id);
bool stake_on_grant(struct worker_rank *worker, const Wire__Grant *grant);
bool stake_on_packages(struct stake *stake, const struct incoming *incoming);
void stake_changed(struct stake *stake);
void stake_warn(struct stake *stake);
void stake_tick(struct stake *stake, uint64_t now_ns);

/* Drops it without a word to the broker. */
void stake_destroy(struct stake *stake);

/* Puts packages back in the queue; accepts NULL. */
void stake_requeue(struct stake *stake, struct range *range);

/* Gives all that has not started back to the broker. */
void stake_give_back(struct stake *stake, bool late);

/* A lane there failed through no package's fault. */
void stake_fault(struct stake *stake, const struct lane *lane, const char *fault);

/* ---- report.c: what a stake tells the broker, in the order that it happened ---- */

void report_init(struct stake *stake);
void report_fini(struct stake *stake);
void report_results(struct stake *stake, struct batch results, uint64_t busy_ns);
void report_flush(struct stake *stake);
void report_failure(struct stake *stake, Wire__Failure *failure);
void report_returned(struct stake *stake, const struct batch *packages, bool late);

/* Says nothing if there is no news. `fault` may be NULL. */
void report_lanes(struct stake *stake, const char *fault, uint32_t most);

/* ---- lane.c ---- */

/* False if there is no room now. */
bool lane_create(struct stake *stake);
void lane_destroy(struct lane *lane);

/* Starts a lane whose shared data has come. */
void lane_proceed(struct lane *lane);

/* Ends a lane that has no batch, and may free it. */
void lane_close(struct lane *lane);
void lane_set_deadline(struct lane *lane, uint64_t in_ns);
bool lane_is_ending(const struct lane *lane);

/* Passes the broker's confirmation on, if it is for this lane and the lane is still wanted. */
void lane_confirm(struct lane *lane, Wire__Confirm *confirm);

void lane_run(struct lane *lane, struct range *range);

/* Moves what has not started back to the queue; but for one package, if `keep_one`. */
void lane_take_back(struct lane *lane, bool keep_one);

/* The earliest deadline of what it could give back, or UINT64_MAX. */
uint64_t lane_patience_ns(struct lane *lane);

/* Kills it if a package or the lane is out of time. */
void lane_tick(struct lane *lane, uint64_t now_ns);
