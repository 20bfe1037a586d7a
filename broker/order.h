/* An order is a job while the scheduler has it. Its owner, which is a client's seat or a kept job,
 * gives it packages and takes what comes of them. */
#pragma once

#include "broker/state.h"

struct order_handler {
    void (*on_window)(void *owner, uint64_t packages, uint64_t bytes);
    void (*on_results)(void *owner, const struct batch *results);
    void (*on_failure)(void *owner, Wire__Failure *failure);
    /* Call order_print_taken with what this returns, once the client has dealt with it. */
    size_t (*on_printed)(void *owner, Wire__Printed *printed);
    /* Nothing of it runs any more, and it is gone when this returns. `error->code` may be 0. */
    void (*on_finished)(void *owner, const inspan_error *error);
};

struct order {
    uint64_t handle; /* the scheduler's id for it, and the workers' */
    UT_hash_handle hh;
    struct broker *broker;
    Wire__Job *spec;
    struct slice shared;
    const struct order_handler *handler;
    void *owner;
    bool kept;
    const char *waiting_for;          /* why its owner holds packages back, if it does */
    uint64_t submitted, done, failed; /* of the whole job; the owner keeps these up to date */

    struct visit *visits; /* by worker */
    struct list copies;   /* of the shared data, on nodes with several workers */
    struct list fetches;  /* that wait for a copy */
    uint64_t unread_print_bytes;
};

/* Whether a client's message describes a job that can be scheduled. */
bool order_spec_valid(const Wire__Job *spec, const struct slice *shared);

/* Copies the spec, and references the shared data. */
struct order *order_create(struct broker *broker, const Wire__Job *spec, const struct slice *shared,
                           const struct order_handler *handler, void *owner);
struct order *order_find(const struct broker *broker, uint64_t handle);

/* The scheduler's side of it. */
const struct job *order_job(const struct order *order);

void order_add(struct order *order, const struct batch *packages);
void order_end_input(struct order *order);
void order_consumed(struct order *order, uint64_t bytes, uint64_t floor);
void order_abort(struct order *order, int code, const char *message);
void order_print_taken(struct order *order, uint64_t bytes);

/* ---- For the rest of the broker ---- */

void order_act(struct order *order, const struct action *action);

/* Sends the job to a worker that does not know it yet. */
void order_introduce(struct order *order, struct member *member);
/* Warns the workers whose time for the job is nearly up by then. */
void order_warn_if_due(struct order *order, uint64_t by_ns);
void order_forget_member(struct order *order, const struct member *member);
void order_on_printed(struct order *order, struct member *member, const Wire__Printed *printed);

/* ---- copies.c: shared data crosses the network once for each node ---- */

void copies_on_fetch(struct order *order, struct member *member, const Wire__Fetch *fetch);
void copies_on_held(struct order *order, struct member *member, const Wire__Shared *shared);

/* With a NULL member, forgets all. */
void copies_forget(struct order *order, const struct member *member);
