/* The options that `inspan up` and `inspan join` share, and the plan that they make. */
#pragma once

#include "cli/launch/plan.h"
#include "cli/options.h"

struct request {
    char *directory, *ranks, *hosts, *launcher, *opencl_devices, *silence;
    int local, quiet;
    const char *const *words;
};

#define REQUEST_OPTIONS(request)                                                                   \
    OPTION_DIR(&(request)->directory),                                                             \
        OPTION_TEXT("ranks", &(request)->ranks, "N", "ranks in all (default: one a host)"),        \
        OPTION_TEXT("hosts", &(request)->hosts, "A,B",                                             \
                    "hosts to use (default: the batch job's, or this one)"),                       \
        OPTION_TEXT("launcher", &(request)->launcher, "NAME",                                      \
                    "auto (default), mpirun, srun or none"),                                       \
        OPTION_TEXT("opencl-devices", &(request)->opencl_devices, "KIND",                          \
                    "gpu (default), all or none"),                                                 \
        OPTION_TEXT("silence", &(request)->silence, "DURATION",                                    \
                    "give up a rank that is silent this long (default: 15s)"),                     \
        OPTION_LOCAL(&(request)->local),                                                           \
        OPTION_FLAG("quiet", &(request)->quiet, "print only errors")

/* Adds to a plan whose other fields are the caller's. Either way the caller ends with plan_fini. */
int request_fill_plan(const struct request *request, struct plan *plan, inspan_error *error);
