/* One question to the broker of a directory. It never starts a cluster. */
#pragma once

#include "cli/events.h"

#include <inspan/async.h>

#include <jansson.h>
#include <stdbool.h>

/* How long a broker has to answer somebody who only looks. */
#define QUERY_TIMEOUT_MS 5000

/* Zeroed, it is closed. It must not move while open. */
struct query {
    struct events *events;
    inspan_client *client;
    bool dialled;   /* with or without success */
    bool connected; /* the broker has spoken */
    bool done;
    json_t *answer; /* when done: NULL if it failed, and then `error` says why */
    inspan_error error;
};

/* The query goes on while the caller runs `events`. */
void query_open(struct query *query, struct events *events, const char *directory,
                const char *request);
void query_close(struct query *query);

/* Asks and waits. The caller owns the answer; it is NULL on failure. */
json_t *query_ask_on(struct events *events, const char *directory, const char *request,
                     uint64_t timeout_ms, inspan_error *error);
json_t *query_ask(const char *directory, const char *request, uint64_t timeout_ms,
                  inspan_error *error);
