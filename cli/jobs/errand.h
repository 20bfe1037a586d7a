/* The command line of a subcommand that does something to jobs that exist. */
#pragma once

#include "cli/jobs/job.h"

struct errand {
    const char *synopsis, *description;
    const struct poptOption *options; /* besides --dir, --take-over and --json; may be NULL */
    bool several;                     /* it takes more than one job */
    bool shows_job;                   /* --json prints the job's status afterwards */

    /* Optional; before any job is looked for. */
    int (*check)(const struct errand *errand, inspan_error *error);
    /* For each job, once it is found. Returns the exit status; the highest counts. */
    int (*act)(const struct errand *errand, struct session *session, struct job *job);
    /* Optional: what to do if no job is given, which otherwise is an error. */
    int (*act_on_none)(const struct errand *errand);
    void *user;

    /* Filled in from the command line. */
    struct whereabouts where;
    int json;
    struct words jobs;
};

int errand_main(struct errand *errand, int argc, const char **argv);

/* Prints a job's status as one line of JSON. Without `closed` it leaves the last brace out. */
void errand_print_status(struct session *session, const struct job *job, bool closed);
