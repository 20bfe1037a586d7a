/* The process that owns a cluster's launcher. Where the broker dies or freezes, the launcher dies,
 * or every worker is lost, it ends what is left and launches again on the hosts that still answer.
 * SIGTERM stops the cluster and SIGNAL_DRAIN drains it. It does the same for an island. */
#pragma once

#include "cli/launch/plan.h"

/* The whole life of a process that has no children yet. It writes an inspan_error to `report` when
 * the cluster is ready (code 0) or could not be started (INSPAN_EBUSY: somebody else was first),
 * and after a good start another when the cluster has ended (INSPAN_ESTOPPED: time ran out). */
void supervisor_run(struct plan *plan, int report);
