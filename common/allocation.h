/* Batch jobs of Slurm and PBS: when they end, and whether they are over. */
#pragma once

#include <stdbool.h>

/* One run of a batch job. Every text is one word, and "-" if it is not known. */
struct allocation {
    char scheduler[8]; /* "slurm" or "pbs" */
    char cluster[64];
    char id[128];
    unsigned run; /* from 1, and higher after each requeue; 0 if it is not known */
};

/* The id of the batch job that the environment names, or NULL. */
const char *allocation_id(void);

/* The allocation that this process cannot outlive, if any. `host` is this host's name. */
void allocation_current(const char *host, struct allocation *allocation);

/* True only on proof. May ask the scheduler, and wait some seconds for its answer. */
bool allocation_has_ended(const struct allocation *allocation);

/* When the batch job that the environment names reaches its time limit, in seconds since 1970; 0
 * if it has none, or that is not known. May ask the scheduler. */
long long allocation_end(void);

/* How long it may run in all; 0 if that is not known. Asks the scheduler. */
long long allocation_limit_s(void);

/* Work ends this long before an allocation that has `left_s` to go, to leave time for saving and
 * for a script's last steps. Launchers give less than a second's notice. */
#define LEAST_MARGIN_S 5
#define MOST_MARGIN_S 30
long long allocation_margin_s(long long left_s);

/* The environment for a scheduler's commands, for the caller to free, but not its entries; or NULL.
 */
char **allocation_environment(void);

/* All that a scheduler's command prints within some seconds, after a newline, for the caller to
 * free; or NULL. */
char *allocation_ask(const char *const *argv);

/* What follows `label` in an answer, past any blanks and equals sign; or "". Accepts NULL. */
const char *allocation_field(const char *answer, const char *label);
