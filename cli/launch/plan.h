/* What cluster is wanted, and where its ranks go. */
#pragma once

#include "cli/launch/roster.h"
#include "common/settings.h"

#include <inspan/error.h>

#include <limits.h>
#include <stdint.h>

#define DEFAULT_SILENCE_MS 15000

struct shape {
    unsigned ranks;     /* 0: one a host */
    struct words hosts; /* none: this machine, or what the launcher is told or finds itself */
};

/* Adds the hosts of "a,b,c". */
int shape_read_hosts(struct shape *shape, const char *list, inspan_error *error);
unsigned shape_ranks(const struct shape *shape);
void shape_fini(struct shape *shape);

/* The launcher that the user or the site asks for. */
enum choice {
    CHOICE_AUTO,
    CHOICE_MPIRUN,
    CHOICE_SRUN,
    CHOICE_NONE,
};

struct plan {
    char directory[PATH_MAX];
    struct shape shape;
    struct settings settings;
    enum choice choice;
    const char *const *words;   /* the user's, for the launcher; ends in NULL */
    const char *opencl_devices; /* or NULL */
    struct words resources;     /* each NAME=N */
    uint64_t silence_ms;
    bool no_workers, listen, take_over, until_idle, foreground, local;
    bool join;        /* an island for the directory's broker */
    uint64_t idle_ms; /* after which that leaves, or 0 */

    /* Found by the supervisor: see settle.h. */
    char *log;
    struct roster roster;
    bool by_srun, has_other_launcher;
    struct words launcher_words; /* the settings', then the user's */
    struct words rank_variables; /* each NAME=VALUE */
};

void plan_fini(struct plan *plan);

enum launcher {
    LAUNCHER_NONE,        /* one rank, on this machine */
    LAUNCHER_MPIRUN_HERE, /* all ranks are on this machine */
    LAUNCHER_MPIRUN,
    LAUNCHER_SRUN,
};

/* The one place that decides how ranks are started. `shape` is the plan's, or what is left of it.
 */
enum launcher plan_launcher(const struct plan *plan, const struct shape *shape);

/* Whether mpirun cannot start its daemons by itself, since the nodes of the Slurm job differ. */
bool plan_needs_agent(const struct plan *plan);

/* Whether ranks may be beyond the reach of this process's signals. */
bool plan_spans_hosts(const struct plan *plan, const struct shape *shape);

/* Whether the launcher's words have one of `options`: names without dashes, ending in NULL. */
bool plan_has_option(const struct plan *plan, const char *const *options);
#define PLAN_HAS_OPTION(plan, ...) plan_has_option(plan, (const char *const[]){__VA_ARGS__, NULL})

/* Whether the launcher's words name hosts. */
bool plan_words_place_ranks(const struct plan *plan);

/* Refuses to compute on what looks like a login node. */
int plan_check_manners(const struct plan *plan, inspan_error *error);

bool host_is_this(const char *host);
