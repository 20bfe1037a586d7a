/* What a test program is to do, as given on its command line; `--help` lists the options.
 * Executors are started with the same arguments, so both sides have the same plan. */
#pragma once

#include <inspan.h>

#include "tests/programs/checked/rules.h"

struct plan {
    long long count;
    long long size;
    long long result_size;
    long long shared_size;
    int vary;     /* sizes are anything up to those given */
    int no_serve; /* never call inspan_serve */
    int no_start; /* never start a cluster */
    int jobs;
    int capture; /* count what is printed, through the job's callback */
    char *scenario;
    char *program[2];
    struct rules rules;
    inspan_job job; /* all but its callbacks, `user` and `shared` */
};

/* Exits if the arguments are wrong. The plan lasts as long as the process. */
const struct plan *plan_parse(int argc, const char **argv);
