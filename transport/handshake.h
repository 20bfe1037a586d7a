/* A TLS handshake under way on a loop. It has no deadline of its own. */
#pragma once

#include "common/list.h"
#include "transport/channel.h"
#include "transport/tls.h"

#include <uv.h>

/* `error` is NULL, and the callee owns `channel`; or it says why the peer was not let in. The
 * handshake has left its list, and is freed after this call. */
typedef void (*handshake_cb)(void *user, struct channel channel, const inspan_error *error);

/* The handshakes of one listener or dial. */
struct handshakes {
    uv_loop_t *loop;
    enum tls_role role;
    uint8_t key[DIRECTORY_KEY_BYTES];
    handshake_cb callback;
    void *user;

    struct list pending; /* oldest first */
    unsigned count;
};

/* The caller fills in the key. */
void handshakes_init(struct handshakes *set, uv_loop_t *loop, enum tls_role role,
                     handshake_cb callback, void *user);

/* Takes `fd`, a TCP socket that is connected or connecting, also if it fails. */
int handshakes_add(struct handshakes *set, int fd, inspan_error *error);

/* The loop's time when the oldest began, and its end without a callback. There must be one. */
uint64_t handshakes_oldest_ms(const struct handshakes *set);
void handshakes_drop_oldest(struct handshakes *set);

/* Drops them all. */
void handshakes_fini(struct handshakes *set);
