/* A kept job in memory. It is loaded while it runs or somebody uses it, and holds only which
 * indices are in which state: packages and results stay in the store, unless they are passing
 * through.
 *
 * A result counts, and reaches a client, only when it is durable. Everything here works one way:
 * a handler records what happened and calls kept_changed, and before the loop sleeps the job and
 * all of its tenants take whatever steps have become possible. */
#pragma once

#include "broker/kept/keeper.h"
#include "broker/kept/vault.h"
#include "broker/order.h"
#include "common/spans.h"

/* Somebody who uses a kept job. It must leave once the job has an `error`. */
struct tenant {
    struct list node;
    struct kept *kept;
    void (*update)(struct tenant *tenant); /* only when the job is loaded, or has an error */
    /* Optional. An outcome has become durable: a failure's row is its encoded message. */
    void (*on_outcome)(struct tenant *tenant, enum row_kind kind, const struct batch *row);
};

struct kept {
    struct list node;
    struct vault *vault;
    struct entry *entry;
    struct chore update;
    struct list tenants;
    unsigned loading, reads, writes; /* operations of the store that are under way */
    unsigned pointings;              /* those of the writes that go to the cluster's store */
    inspan_error error;              /* it cannot be used any more */

    Wire__Record
        record; /* as it is to be saved; its message is `why.message`, and it owns `held_by` */
    uint8_t id[JOB_ID_BYTES];
    inspan_error why;
    Wire__Job *spec;
    uint64_t spec_version;
    struct slice shared;

    uint64_t written, stored; /* packages that the store was given, and has made durable */
    struct spans done, failed, answered;

    /* runner.c */
    bool awake; /* this cluster runs it, and has not just loaded it to be looked at */
    struct order *order;
    enum {
        RUN_NEXT,
        RUN_GOING,
        RUN_CLOSING,
        RUN_OVER
    } run;
    bool again;          /* start another run after this one */
    bool rerun_failures; /* in the next run; until then they are not delivered */
    bool fetching;
    unsigned run_number;
    struct spans todo; /* unanswered, and not in the scheduler */
    uint64_t unstored_bytes, unreported_bytes;

    struct list parents;
    uint64_t last_search;
    char *waiting_for;
    struct sitting *writer;
};

/* ---- kept.c ---- */

struct kept *kept_load(struct vault *vault, struct entry *entry);

/* A new job, with the id of `replaces` if that is not NULL. It is a draft then. */
struct kept *kept_create(struct vault *vault, const Wire__Job *spec, const struct slice *shared,
                         const struct kept *replaces);
void kept_changed(struct kept *kept);
void kept_halt(struct kept *kept, const inspan_error *error);

/* Halts it, and removes it from the store when its tenants have left. */
void kept_forget(struct kept *kept);

void tenant_enter(struct tenant *tenant, struct kept *kept);
void tenant_leave(struct tenant *tenant);

void kept_set_state(struct kept *kept, Wire__Record__State state);
void kept_save(struct kept *kept);
void kept_set_spec(struct kept *kept, const Wire__Job *spec);

/* Stores a row; when that is durable, the job's spans and its tenants follow. */
void kept_put(struct kept *kept, enum row_kind kind, const struct batch *row);
void kept_put_failure(struct kept *kept, const Wire__Failure *failure);
void kept_erase(struct kept *kept, enum row_kind kind, struct span span);

/* Calls back with no rows if the job has an error. `user` must live until then. */
void kept_get(struct kept *kept, enum row_kind kind, struct span span, uint64_t bytes,
              void (*callback)(void *user, const struct batch *rows, size_t count), void *user);

/* The store lacks what its own index promised. */
void kept_missing(struct kept *kept, uint64_t index);

/* Whether it is to run, or has stopped and that is durable. */
bool kept_is_running(const struct kept *kept);
bool kept_is_settled(const struct kept *kept);

/* "job 'NAME'" or "job 1a2b3c4d". */
struct label {
    char text[LIMIT_NAME_BYTES + 8];
};
struct label kept_label(const struct kept *kept);

static inline struct span span_of(const struct batch *batch)
{
    return (struct span){batch->first, batch_end(batch)};
}

static inline uint64_t chunk_index(uint64_t index, uint32_t chunk)
{
    return MIN(index, LIMIT_COMMANDS) << CHUNK_NUMBER_BITS |
           MIN(chunk, (1U << CHUNK_NUMBER_BITS) - 1);
}

/* ---- runner.c: the job in the scheduler ---- */

void runner_update(struct kept *kept);

/* Has it run, now or after the run that is ending. With `restart`, ends one that is going. */
void runner_activate(struct kept *kept, bool rerun_failures, bool restart);
void runner_stop(struct kept *kept, int code, const char *message);
void runner_append(struct kept *kept, const struct batch *packages);
void runner_stored(struct kept *kept, enum row_kind kind, const struct batch *row);

/* ---- gate.c: the jobs that it comes after ---- */

/* What a held job ends with, for whoever waits for it. */
#define HELD_CODE INSPAN_EFAILED

/* The public inspan_cause of a package that `after_each` skips. */
#define CAUSE_PARENT 7

enum gate {
    GATE_OPEN,
    GATE_WAITING,
    GATE_HELD, /* `why` says by what */
};

void gate_open(struct kept *kept);
void gate_close(struct kept *kept);

/* Whether a job that it comes after is still being looked up, or its being held is not on record.
 */
bool gate_is_undecided(const struct kept *kept);

/* Of `after`; then of `after_each`, whose job it gives if it has one. */
enum gate gate_check(struct kept *kept, const struct kept **each);

/* Of `after_each`, for packages that its job has not answered. */
enum gate gate_check_rest(struct kept *kept, const struct kept *each);

/* ---- finder.c: references, and what the cluster's store knows of named jobs ---- */

#define SHORTEST_ID 4

struct finder {
    struct caller caller;
    struct broker *broker;
    char *reference;
    /* `kept` is NULL on failure, and may still be loading. */
    void (*on_found)(struct finder *finder, struct kept *kept, const inspan_error *error);
};

/* Calls back later, once. `directory` may be empty. */
void finder_start(struct finder *finder, struct broker *broker, const char *reference,
                  const char *directory);

/* One that always means this job; the caller frees it. */
char *finder_reference(const struct kept *kept);

/* Whether the cluster goes on knowing named jobs that have ended. One that ends by itself does not,
 * so that it leaves nothing behind, unless it has submitted jobs to keep anyway. */
bool finder_lists_all(const struct broker *broker);

/* Brings the cluster's record of a named job up to date, or removes it. */
void finder_point_to(struct kept *kept);

/* Loads the jobs of the cluster's store that are to run, and gives those that are held a try. */
void finder_resume(struct vault *vault);

/* Gives those that this job holds a try. */
void finder_wake_held(const struct kept *parent);

/* ---- sameness.c ---- */

/* Fails, naming the change, unless a client's job is the one that is kept. */
int sameness_check(const struct kept *kept, const Wire__Job *spec, const struct slice *shared,
                   inspan_error *error);
int sameness_refuse(const struct kept *kept, inspan_error *error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Whether the two would be scheduled alike. */
bool sameness_of_terms(const Wire__Job *a, const Wire__Job *b);
