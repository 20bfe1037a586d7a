/* PBS: what a job has, and how its ranks come to know. */
#pragma once

#include "cli/launch/roster.h"

int pbs_read_nodes(struct roster *roster, inspan_error *error);

/* Only a job's first node has its node file, and ranks that come through ssh know nothing of the
 * job. This writes one to `path`, with a line for each CPU, and adds the ranks' variables. */
int pbs_share_nodes(const struct roster *roster, const char *path, struct words *variables,
                    inspan_error *error);
