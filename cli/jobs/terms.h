/* The terms on which a job runs: what may change from one of its runs to the next. */
#pragma once

#include "cli/options.h"
#include "proto/frame.h"
#include "proto/limits.h"

#include <inspan/error.h>

/* As typed. */
struct terms_options {
    char *cpus, *gpus, *mem, *within, **needs;
    char *retries, *timeout, *limit, *priority;
    char *on_error, *per_node, *time, *warn, **uses;
};

/* Those that `inspan retry` can change too. */
#define OPTION_TERMS(terms)                                                                        \
    OPTION_TEXT("cpus", &(terms)->cpus, "N", "cores for each package (default: 1)"),               \
        OPTION_TEXT("gpus", &(terms)->gpus, "X", "devices for each package; 0.25 shares one"),     \
        OPTION_TEXT("mem", &(terms)->mem, "SIZE",                                                  \
                    "memory for each package, such as 4G; enforced"),                              \
        OPTION_TEXT("within", &(terms)->within, "LEVEL",                                           \
                    "a package's cores share that l2, l3, numa or socket"),                        \
        OPTION_LIST("needs", &(terms)->needs, "NEEDS",                                             \
                    "one alternative, such as cpus=8,mem=4G; repeatable"),                         \
        OPTION_TEXT("retries", &(terms)->retries, "N", "more attempts after a failure"),           \
        OPTION_TEXT("timeout", &(terms)->timeout, "DURATION", "for each attempt, such as 10m"),    \
        OPTION_TEXT("limit", &(terms)->limit, "N", "most packages running at once"),               \
        OPTION_TEXT("priority", &(terms)->priority, "N", "higher goes before other jobs")

/* `spec` points into it, and into the options. It must not move. */
struct terms {
    Wire__Job spec;
    Wire__Needs needs[LIMIT_VARIANTS], *variants[LIMIT_VARIANTS];
};

/* Needs that are not given are those of `old`, or without it the defaults. */
int terms_parse(const struct terms_options *options, const Wire__Job *old, struct terms *terms,
                inspan_error *error);
