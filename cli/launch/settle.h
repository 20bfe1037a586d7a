/* Completing a plan from the batch job and the settings: its hosts, its launcher, its log. */
#pragma once

#include "cli/launch/plan.h"

/* Sets `log`, which must come first. */
void settle_log(struct plan *plan);

/* May ask the scheduler. It is for the supervisor, whose process it also confines to the cap on
 * CPUs. Either way the caller ends with settle_undo. */
int settle_plan(struct plan *plan, inspan_error *error);

/* Turns from mpirun to srun or back, once, if nobody chose and both might work. */
bool settle_on_other_launcher(struct plan *plan);

/* Removes the files that the ranks needed. */
void settle_undo(const struct plan *plan);
