/* One attempt to reach the broker of a cluster directory: by its Unix socket, else over TLS at
 * every address that it advertises. It ends within a few seconds, and never blocks the loop. */
#pragma once

#include "transport/channel.h"

#include <uv.h>

struct dial;

/* `error` is NULL, and the callee owns `channel`; or it is INSPAN_ENOCLUSTER if no broker answers
 * (also for a dead broker's address), or INSPAN_EDENIED. The dial is freed after this call. */
typedef void (*dial_cb)(void *user, struct channel channel, const inspan_error *error);

/* Fails at once only for want of memory; otherwise calls back, later. */
int dial_start(uv_loop_t *loop, const char *directory, dial_cb callback, void *user,
               struct dial **dial, inspan_error *error);

/* Accepts NULL. No callback follows. */
void dial_cancel(struct dial *dial);
