/* inspand's command line. */
#pragma once

#include "broker/broker.h"
#include "worker/inventory.h"

#include <limits.h>

struct options {
    char directory[PATH_MAX];
    enum opencl_devices opencl;
    int no_workers, listen, until_idle, take_over, offline, join;
    long long ends_at, idle_ms;
    struct pool_terms pools[LIMIT_POOLS];
    size_t pool_count;
    int silence_ms;
};

/* Exits on bad usage, and after --help or --version. */
void options_parse(struct options *options, int argc, char **argv);
