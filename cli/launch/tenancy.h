/* A supervisor's hold on the cluster directory. It lasts from before the first launch until the
 * directory has been cleared, so a new cluster never starts among the files of one that is ending.
 */
#pragma once

#include "common/claim.h"

#include <stdint.h>

/* How long a launcher may take to end after its broker has stopped. */
#define LAUNCHER_GRACE_MS 3000

/* Makes the directory, claims it, and ends what a killed supervisor of this host left running,
 * after `grace_ms`. Gives INSPAN_EBUSY if it has a supervisor. */
int tenancy_begin(const char *directory, bool take_over, uint64_t grace_ms, struct claim **claim,
                  inspan_error *error);

/* Removes a dead broker's address and claim. `surely_dead` says that one on another host is. */
void tenancy_forget_broker(const char *directory, bool surely_dead);

/* With `clear`, also removes the cluster's files and the directory. */
void tenancy_end(const char *directory, struct claim *claim, bool clear);
