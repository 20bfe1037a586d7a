/* How much of its node a rank may use, by its binding, its control groups and the batch system. */
#pragma once

#include "worker/machine/cgroup.h"

#include <hwloc.h>

struct allocation {
    hwloc_cpuset_t cpus;
    unsigned most_cores; /* for all of the node's ranks together, if a count limits them; else 0 */
    uint64_t memory;     /* likewise for all of them */
    struct cgroup_limits cgroup;
};

/* Also undoes a binding that mpirun gave this process. */
void allocation_init(struct allocation *allocation, hwloc_topology_t topology);
void allocation_fini(struct allocation *allocation);

/* How much of `memory` is free now. */
uint64_t allocation_free_memory(const struct allocation *allocation);
