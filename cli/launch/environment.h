/* The environment of a launch. */
#pragma once

#include "cli/launch/plan.h"
#include "cli/launch/scratch.h"

/* This process's own, less what a launcher put there to tell it its rank, plus Open MPI's
 * parameters for the launcher. They go here, and not on the command line, so that the user's own
 * win, whether those are in the environment or after "--". */
struct words environment_make(const struct plan *plan, enum launcher launcher,
                              const struct scratch *scratch);
