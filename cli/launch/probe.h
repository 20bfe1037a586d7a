/* Finding which hosts are left. */
#pragma once

#include "cli/launch/inbox.h"

/* The plan's shape, cut down to the hosts on which the launcher can still run a command in time.
 * Returns false if there is none. It kills every child of this process, and gives up at a wish. */
bool probe_hosts(const struct plan *plan, struct inbox *inbox, struct shape *left);
