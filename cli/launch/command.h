/* Command lines: inspand's, and the launcher's around it. */
#pragma once

#include "cli/launch/plan.h"

/* Appends the path of inspand, or fails if that cannot be found. */
int command_add_inspand(struct words *command, inspan_error *error);

/* Appends what starts the ranks of `shape`. Fails if inspand cannot be found. */
int command_for_ranks(struct words *command, const struct plan *plan, const struct shape *shape,
                      inspan_error *error);

/* Appends what prints `token` on the one host of `shape`, reaching it just as a launch would. */
void command_for_probe(struct words *command, const struct plan *plan, const struct shape *shape,
                       const char *token);
