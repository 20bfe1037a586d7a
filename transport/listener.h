/* The broker's door. Only peers that have proved that they are the cluster's owner get through:
 * by their user on the Unix socket, by the cluster's key over TLS. */
#pragma once

#include "transport/channel.h"
#include "transport/directory.h"

#include <uv.h>

struct listener;

struct listener_options {
    const char *directory; /* prepared, and claimed by the caller */
    bool tcp;              /* also take clients of other hosts */
    void (*on_channel)(void *user, struct channel channel); /* the callee owns the channel */
    void *user;
};

/* Fills in `address`; the caller publishes it when it is ready. */
int listener_open(uv_loop_t *loop, const struct listener_options *options,
                  struct listener **listener, struct address *address, inspan_error *error);

/* Accepts NULL. No callback follows. */
void listener_close(struct listener *listener);
