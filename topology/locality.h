/* Locality groups: the CPUs that share one object of a level.
 *
 * Groups are made of CPUs, not of ranks, so those of a level never overlap, however ranks are
 * bound. A level that a machine lacks has the groups of the level below it. */
#pragma once

#include "common/level.h"

#include <inspan/error.h>

#include <hwloc.h>
#include <stdbool.h>

/* Reads the whole machine, with the CPUs that this process may not use, so that every process of a
 * node numbers its objects alike. PCI devices cost time, and are read only on request. */
int locality_load(hwloc_topology_t *topology, bool with_pci, inspan_error *error);

/* The object that stands for `level` above the hardware thread `pu`; from LEVEL_NODE up, the
 * machine. */
hwloc_obj_t locality_object(hwloc_obj_t pu, enum level level);

/* The first hardware thread of each core that `cpus` touches: the one after `previous`, the first
 * if that is NULL, and NULL at the end. */
hwloc_obj_t locality_next_core(hwloc_topology_t topology, hwloc_const_cpuset_t cpus,
                               hwloc_obj_t previous);

struct locality_site {
    const char *host;
    const char *nearest_switch; /* "" if it is not known: the host is then a CU of its own */
};

/* Valid during the call that it is passed to. */
struct locality_group {
    enum level level;
    const char *object; /* the same in every process, and unique in the cluster for its level */
    hwloc_const_cpuset_t cpus;
    unsigned cores; /* a core counts in the group that has its first hardware thread */
};

/* Calls `on_group` for each group of a partition of `cpus`, in the machine's order. */
int locality_groups(hwloc_topology_t topology, const struct locality_site *site,
                    hwloc_const_cpuset_t cpus, enum level level,
                    void (*on_group)(void *user, const struct locality_group *group), void *user,
                    inspan_error *error);
