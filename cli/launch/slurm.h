/* Slurm: what a job has, and how a step asks for all of it. */
#pragma once

#include "cli/launch/plan.h"

int slurm_read_nodes(struct roster *roster, inspan_error *error);

/* Whether one set of options, which is all that mpirun's own srun takes, fits all of the job. */
bool slurm_is_uniform(const struct roster *roster);

/* Appends srun's options and `program` for each kind of node in `shape`, with ":" between them. */
void slurm_add_step(struct words *command, const struct plan *plan, const struct shape *shape,
                    const struct words *program);

/* What mpirun should add to the srun that starts its daemons. The caller frees it. */
char *slurm_options_for_mpirun(const struct roster *roster, const struct shape *shape);
