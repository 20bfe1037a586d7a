/* The command line of `inspan run` and `inspan submit`. */
#pragma once

#include "cli/jobs/job.h"
#include "cli/jobs/terms.h"

/* As typed. */
struct request {
    const char *const *words; /* the command; ends in NULL */
    int shell;
    char *workdir, *output, *seed;

    char *lines, *commands, *array, *table, **sweeps, *group, *after_each;
    int null_separated;

    char *name, **depends, **after;
    int update, ignore_files;

    struct terms_options terms;
    struct whereabouts where;
    int local, dry_run, json;

    /* Of `run` alone. */
    char *only;
    int unordered, follow, no_progress;
};

struct requester {
    const char *synopsis, *description;
    bool prints; /* it takes the options of `run` alone */
    int (*body)(struct session *session, void *request);
};

int request_main(const struct requester *requester, int argc, const char **argv);
