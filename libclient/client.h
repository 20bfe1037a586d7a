/* The inside of a client: client.c keeps the link up, stream.c and query.c use it. */
#pragma once

#include "libclient/starter.h"
#include "transport/dial.h"
#include "transport/link.h"

#include <inspan/async.h>

#include <limits.h>

struct inspan_client {
    uv_loop_t *loop;
    struct hub *hub;
    inspan_client_options options;
    char directory[PATH_MAX];

    /* At most one of these is set; with none, the timer may be waiting to try again. */
    struct dial *dial;
    struct starter *starter;
    struct link *link;
    bool greeted; /* the broker has answered on this link */
    bool closing;
    bool waiting;
    bool adopted; /* its one link was given to it */
    unsigned starts;
    uint64_t give_up_ms; /* not 0 while it waits for a lost broker to come back */
    uint64_t silence_ms;
    struct watch watch;
    uv_timer_t timer;

    uint64_t last_handle;
    struct inspan_stream *streams; /* by handle */
    struct list queries;
};

/* Connects, unless it is connected or trying. Whatever comes of it comes later. */
void client_need_broker(inspan_client *client);

/* The link, if the broker has answered on it. */
static inline struct link *client_link(const inspan_client *client)
{
    return client->greeted ? client->link : NULL;
}

static inline int code_from_peer(int32_t code)
{
    return code > 0 ? INSPAN_EPROTOCOL : code;
}

void queries_send(inspan_client *client);
bool queries_on_answer(inspan_client *client, const struct incoming *incoming);
void queries_fail(inspan_client *client, const inspan_error *error);

void streams_send(inspan_client *client);
bool streams_on_frame(inspan_client *client, const struct incoming *incoming);
void streams_pause(inspan_client *client);
void streams_fail(inspan_client *client, const inspan_error *error);

/* Ends the streams at once, without delivering what they still hold. */
void streams_abandon(inspan_client *client, const inspan_error *error);

/* With no link: ends the cancelled streams, and says whether any other is waiting for a broker. */
bool streams_need_broker(inspan_client *client);
