/* A client's connection, and its seats: one for each job that it has open. */
#pragma once

#include "broker/state.h"

struct connection {
    struct list node;
    struct broker *broker;
    struct link *link;
    bool greeted;
    bool attached; /* it keeps a self-started cluster up */
    unsigned beats;
    struct seat *seats; /* by handle */
    struct list parked; /* queries that are answered when the broker stops */
};

/* What a kind of job does with a client's messages. With only `on_left`, it ignores them. */
struct seat_handler {
    /* Indices only rise. False if the client has overrun its credit. */
    bool (*on_packages)(struct seat *seat, const struct batch *packages, uint64_t carried);
    void (*on_end)(struct seat *seat, uint64_t count);
    void (*on_consumed)(struct seat *seat, uint64_t bytes, uint64_t floor);
    void (*on_print_taken)(struct seat *seat, uint64_t bytes);
    void (*on_cancel)(struct seat *seat);
    /* The client has gone; from now on what is sent to the seat is dropped. */
    void (*on_left)(struct seat *seat);
};

/* Embedded by the kind of job, which ends it with seat_finish. */
struct seat {
    uint64_t handle;
    UT_hash_handle hh;
    struct connection *connection; /* NULL once the client has gone */
    const struct seat_handler *handler;
    uint64_t next_index;
    bool ended;
};

/* A client that reopens a job sends again what an earlier broker's window allowed. */
#define CREDIT_SLACK_BYTES (2 * (uint64_t)LIMIT_ATTACHMENT_BYTES)

void connection_accept(void *broker, struct channel channel);

/* Drops clients that have not said hello in time. */
void connections_beat(struct broker *broker);

/* Answers the parked queries, and says goodbye. */
void connections_close(struct broker *broker);

/* Takes `json` over. */
struct slice answer_text(json_t *json);

/* ---- seat.c ---- */

void seat_init(struct seat *seat, struct connection *connection, uint64_t handle,
               const struct seat_handler *handler);
bool seats_on_frame(struct connection *connection, const struct incoming *incoming);
void seats_leave(struct connection *connection);

void seat_send_window(struct seat *seat, uint64_t packages, uint64_t bytes);
void seat_send_packages(struct seat *seat, const struct batch *packages);
void seat_send_skipped(struct seat *seat, uint64_t first, uint32_t count);
void seat_send_results(struct seat *seat, const struct batch *results);
void seat_send_failure(struct seat *seat, Wire__Failure *failure);
void seat_send_stored(struct seat *seat, uint64_t count);

/* Returns what the client will give credit for. */
size_t seat_send_printed(struct seat *seat, Wire__Printed *printed);

/* Takes it out of its connection, without a word. */
void seat_vacate(struct seat *seat);

/* The last message. `error->code` may be 0. */
void seat_finish(struct seat *seat, const inspan_error *error);

/* ---- attached.c ---- */

void attached_open(struct connection *connection, const Wire__Job *spec,
                   const struct slice *shared);
