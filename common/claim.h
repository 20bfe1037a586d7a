/* Sole ownership of a directory, on file systems that may refuse locks (NFS, Lustre).
 *
 * A claim is a numbered file made with link(); the highest number owns the directory. It is taken
 * over only when its owner is provably gone (its process on this host, or its allocation) or the
 * user says so. Silence is no proof: a frozen owner can wake and write. */
#pragma once

#include <inspan/error.h>

#include <stdbool.h>

struct claim;

/* Of any number of processes on any hosts that call this at once, exactly one succeeds. The others
 * get INSPAN_EBUSY, with the owner's host and pid in the message. `what` ("broker", "store") starts
 * the file names. */
int claim_take(const char *directory, const char *what, bool take_over, struct claim **claim,
               inspan_error *error);

/* False once somebody has taken it over. */
bool claim_held(const struct claim *claim);

/* Whether it was taken from an owner that may yet be alive. */
bool claim_displaced(const struct claim *claim);

/* Whether there is a claim whose owner is not provably gone. */
bool claim_is_live(const char *directory, const char *what);

/* Accepts NULL. */
void claim_release(struct claim *claim);
