/* The nodes and the end of the batch job that this process is in. */
#pragma once

#include "cli/launch/words.h"

#include <inspan/error.h>

enum batch_scheduler {
    SCHEDULER_NONE,
    SCHEDULER_SLURM,
    SCHEDULER_PBS,
};

struct roster_node {
    char *name;
    unsigned component; /* of a heterogeneous Slurm job */
    unsigned gpus;      /* Slurm's */
    unsigned cpus;      /* PBS's */
};

/* Zeroed, it is none. */
struct roster {
    enum batch_scheduler scheduler;
    struct roster_node *nodes; /* each once; none if the environment does not list them */
    size_t count;
    bool on_first_node; /* as a script is; salloc's shell is on none of them */
    bool heterogeneous, has_gpus;
    long long ends_at; /* in seconds since 1970, or 0 */
};

/* May ask the scheduler. Either way the caller ends with roster_fini. */
int roster_read(struct roster *roster, inspan_error *error);
void roster_fini(struct roster *roster);

/* NULL if it is none of the job's. */
struct roster_node *roster_find(const struct roster *roster, const char *name);

/* Finds the node, or adds it. The pointer lasts until the next call. */
struct roster_node *roster_add(struct roster *roster, const char *name, unsigned component);
