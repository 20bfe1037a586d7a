/* The loop of `inspan scale`: look at the broker, decide, act. */
#pragma once

#include "cli/launch/process.h"
#include "cli/scale/holdings.h"

/* Runs until a signal, the end of `parent` (unless that is none) or of the cluster, or too many
 * failures. A broker that it had to start is stopped again, unless it is in use. Returns the exit
 * status. */
int scaler_run(struct holdings *holdings, struct process parent);
