/* What differs between batch schedulers. */
#pragma once

#include "cli/scale/tool.h"

#include <inspan/error.h>

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum standing {
    STANDING_UNKNOWN, /* the scheduler did not answer, or was not understood */
    STANDING_QUEUED,
    STANDING_RUNNING,
    STANDING_ENDED,
};

struct sighting {
    enum standing standing;
    char reason[128]; /* why it is queued */
};

struct queue {
    const char *name;
    /* These lists end in NULL. */
    const char *const *submit;    /* the user's words follow, and the script is its input */
    const char *const *cancel;    /* ids follow */
    const char *const *forbidden; /* options with which a submission is not one job of our script */
    const char *const *forbidden_variables; /* that stand for such options */
    const char *const *deferrals;           /* in refusals that time will mend */
    const char *flags; /* short options without a value, which another may follow in one word */
    const char *id_variable;

    /* Makes the one command that lists these jobs, and finds one of them in its reply. */
    void (*list)(struct words *command, const struct words *ids);
    struct sighting (*find)(const struct reply *listing, const char *id);
};

extern const struct queue queue_slurm, queue_pbs;

/* By name; or for NULL, the one whose commands are on PATH. */
int queue_choose(const char *name, const struct queue **queue, inspan_error *error);
int queue_check_words(const struct queue *queue, const char *const *words, inspan_error *error);

/* What follows `start` on the first line that begins so, or NULL. */
const char *queue_line_after(const char *text, const char *start);
