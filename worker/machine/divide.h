/* Dividing a node's cores and devices among its ranks. The result depends only on the machine and
 * the views, so every rank finds the same. */
#pragma once

#include "proto/inspan.pb-c.h"

#include <hwloc.h>
#include <stdbool.h>

struct portion {
    hwloc_cpuset_t cpus; /* for the caller to free */
    uint64_t devices;    /* a bit for each device of the rank's view */
    unsigned node_cores; /* how many all ranks got together */
    bool counted; /* a count left cores out, so which of the node's cores are ours is not known */
};

struct portion divide_node(hwloc_topology_t topology, Wire__View *const *views, unsigned count,
                           unsigned own);
