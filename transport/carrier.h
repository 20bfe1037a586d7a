/* The inside of a link, for the carriers that move its bytes: sockets and MPI. A carrier embeds the
 * link, and keeps it in memory until the loop has come round after `close`. */
#pragma once

#include "transport/link.h"
#include "transport/loans.h"

struct carrier {
    void (*flush)(struct link *link);
    void (*drain)(struct link *link);
    void (*close)(struct link *link);
};

enum link_reading {
    READING_LENGTH,
    READING_MESSAGE,
    READING_ATTACHMENT,
};

struct link {
    struct link *trunk; /* for a branch, which has nothing else but `via` */
    uint32_t via;

    struct hub *hub;
    const struct carrier *carrier;
    const struct link_handler *handler;
    void *user;
    bool closed;
    bool parting;  /* it is closed, but what is queued is still to be written */
    bool orphaned; /* the peer has died with memory that its frames name: only its Bye counts */
    bool local;    /* the peer is on this host */
    bool lending;  /* and can read this process's memory */
    bool out_of_memory;
    struct loans *loans;
    struct chore flush, repay;

    struct list segments; /* to write */
    size_t backlog;
    uint64_t written, received;

    enum link_reading reading;
    uint8_t *target; /* where the next `wanted` bytes go */
    size_t wanted;
    uint32_t length;
    struct slice message;
    Wire__Frame *frame;
    struct incoming incoming;
    size_t attachment; /* the next to read */
};

/* False if memory has run out; then only free it. */
bool link_init(struct link *link, struct hub *hub, const struct carrier *carrier, bool local);

/* Ends the link and tells its handler. */
void link_fail(struct link *link, const inspan_error *error);

/* Outgoing bytes: look at them and say how many were written; or take up to `most` of them. */
int link_gather(const struct link *link, struct iovec *parts, int most);
void link_advance(struct link *link, size_t written);
struct slice link_take(struct link *link, size_t most);

/* Incoming bytes: hand them over; or put up to `wanted` of them at `target` and say how many. The
 * link may be closed afterwards. */
void link_feed(struct link *link, const uint8_t *data, size_t size);
void link_filled(struct link *link, size_t size);

/* Between link.c and link_input.c. */
void link_input_reset(struct link *link);
