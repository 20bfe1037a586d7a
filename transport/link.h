/* A link carries frames to one peer, in order, over a socket or over MPI.
 *
 * Sending never blocks and never fails: frames queue, and leave together before the loop sleeps. A
 * link is always read. Whatever goes wrong ends it, with one call of `on_close`. */
#pragma once

#include "proto/frame.h"
#include "transport/channel.h"
#include "transport/hub.h"

struct link;

struct link_handler {
    /* False means that the peer had no right to send this, and ends the link. */
    bool (*on_frame)(void *user, const struct incoming *incoming);
    /* The link has ended by itself, and is gone when this returns. */
    void (*on_close)(void *user, const inspan_error *error);
};

/* Takes the channel over, also on failure. Peers on a Unix socket share memory if they can. */
int link_open(struct hub *hub, struct channel channel, struct link **link, inspan_error *error);

/* Two ends of a Unix socket: a link here, and a descriptor for the caller. */
int link_open_pair(struct hub *hub, struct link **link, int *other_fd, inspan_error *error);

/* Call this before the loop runs again. */
void link_listen(struct link *link, const struct link_handler *handler, void *user);

/* Keeps it open and read, but calls no handler any more. */
void link_ignore(struct link *link);

/* Attachments are referenced, and must not change afterwards. */
void link_send(struct link *link, Wire__Frame *frame);
void link_send_slice(struct link *link, Wire__Frame *frame, const struct slice *attachment);
void link_send_batch(struct link *link, Wire__Frame *frame, const struct batch *batch);

/* Writes what it can now. This and link_drain may call the handler. */
void link_flush(struct link *link);

/* Reads all that has arrived. */
void link_drain(struct link *link);

/* Bytes that are queued and not yet written. */
size_t link_backlog(const struct link *link);

/* Counts the beats since the peer last showed a sign of life, which it does also in the middle of a
 * long frame. Beats and not time, so that a process that was frozen itself gives nobody up. */
struct watch {
    uint64_t pulse;
    unsigned silent_beats;
};
unsigned watch_beat(struct watch *watch, const struct link *link);

/* Something to send on whose frames go over `trunk`, marked with `via`. It receives nothing, and is
 * freed with free() before the trunk is. NULL if memory has run out. */
struct link *link_branch(struct link *trunk, uint32_t via);

/* Whether large attachments travel as references. */
bool link_shares_memory(const struct link *link);

/* Sends the last frame, and closes the link once the peer has read it, or in a second. As for
 * link_close, no callback follows. For sockets only. */
void link_say_bye(struct link *link, int code, const char *message);

/* Drops what is queued. No callback follows. Accepts NULL, and may be called from a callback. */
void link_close(struct link *link);
