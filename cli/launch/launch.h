/* One run of a launcher (or of a lone inspand), in a session of its own. */
#pragma once

#include "cli/launch/plan.h"
#include "cli/launch/process.h"
#include "cli/launch/scratch.h"

/* Zeroed, it is none. */
struct launch {
    struct process launcher;
    struct scratch scratch;
};

/* Its standard output goes to `output`, and its standard error to this process's. */
int launch_start(struct launch *launch, const struct plan *plan, enum launcher launcher,
                 const struct words *command, int output, inspan_error *error);

/* Gives the launcher `grace_ms` to end by itself. Then asks it to, so that it ends its ranks on
 * other hosts; then kills its session. Removes its files, and leaves `launch` zeroed. */
void launch_end(struct launch *launch, uint64_t grace_ms);
