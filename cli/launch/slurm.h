/* Slurm: what a job has, and how a step asks for all of it. */
#pragma once

#include "cli/launch/plan.h"

int slurm_read_nodes(struct roster *roster, inspan_error *error);

/* Whether one set of options, which is all that mpirun's own srun takes, fits all of the job. */
bool slurm_is_uniform(const struct roster *roster);

/* Appends srun's options and `program` for each kind of node in `shape`, with ":" between them. */
void slurm_add_step(struct words *command, const struct plan *plan, const struct shape *shape,
                    const struct words *program);

/* What mpirun should add to the srun that starts its daemons in a uniform job. The caller frees it.
 */
char *slurm_options_for_mpirun(const struct roster *roster);

/* For any other job: writes a script that mpirun can use in place of ssh. It runs a command on a
 * node as a step of its own, which has all of that node's share. */
int slurm_write_agent(const struct plan *plan, const char *path, inspan_error *error);
