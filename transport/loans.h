/* The shared memory that the two ends of one link have lent each other.
 *
 * The lender holds each slice until the borrower says that it is done. A borrower may lend it on,
 * so a package crosses a whole host without a copy. When the link ends, what is still lent stays
 * untouched until the borrower has closed its own arena, or died. */
#pragma once

#include "transport/hub.h"

struct loans;

/* `on_owing` runs, a little later, when there are releases to tell the peer. */
struct loans *loans_create(struct hub *hub, struct chore *on_owing);

/* Accepts NULL. Borrowed slices stay valid. */
void loans_close(struct loans *loans);

/* Whether the peer's memory can be borrowed. */
bool loans_accept_offer(struct loans *loans, const Wire__Memory *offer);

/* Nothing may be lent to a peer whose end this process could not see. */
bool loans_can_watch_peer(const struct loans *loans);

/* False if memory has run out. */
bool loans_lend(struct loans *loans, const struct slice *slice, uint64_t *loan);

/* False if there is no such loan. */
bool loans_take_back(struct loans *loans, uint64_t loan);

/* `blob` is NULL if the attachment does not lie in the peer's memory. */
struct slice loans_borrow(struct loans *loans, const Wire__Attachment *attachment);

/* Whether the peer, whose memory could be borrowed once, no longer has the memfd of this loan. */
bool loans_peer_has_gone(const struct loans *loans, const Wire__Attachment *attachment);

/* Moves the releases that are owed into a frame, which must be packed at once. */
void loans_repay(struct loans *loans, Wire__Frame *frame);
