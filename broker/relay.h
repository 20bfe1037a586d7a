/* The relay: rank 0 of an island that works for a broker elsewhere. It forwards frames between its
 * workers and the broker, and tells the broker of workers that fall silent; it schedules nothing.
 *
 * If it loses the broker it dials again, for as long as a client would. The broker then has all of
 * its workers start afresh. `inspan join` follows it by what it logs (cli/launch/island.c). */
#pragma once

#include "transport/link.h"

struct relay;

struct relay_options {
    const char *directory;  /* the broker's */
    const char *allocation; /* this island's batch job, or NULL */
    uint64_t ends_ns;       /* when its work must be over, or 0 */
    uint64_t idle_ms;       /* it leaves after this long without work; 0 for never */
    uint32_t silence_ms;    /* until the broker says */
    /* Comes once, when the workers have been told to end; the relay is freed. `error` is NULL if
     * the broker, the time or relay_stop ended it. */
    void (*on_stopped)(void *user, const inspan_error *error);
    void *user;
};

struct relay *relay_open(struct hub *hub, const struct relay_options *options);

/* As broker_add_worker. */
void relay_add_worker(struct relay *relay, struct link *link, int rank, int node);

void relay_stop(struct relay *relay);
