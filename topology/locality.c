#include "topology/locality.h"

#include "common/error.h"

#include <stdio.h>

#define OBJECT_NAME_BYTES 320

static void leave_out_the_costly(hwloc_topology_t topology, bool with_pci)
{
#if HWLOC_API_VERSION >= 0x20100
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED;
    /* It moves the thread to every CPU in turn, to learn what Linux has already said. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#else
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM;
#endif
#if HWLOC_API_VERSION >= 0x20800
    flags |= HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
    hwloc_topology_set_flags(topology, flags);
    /* OS devices stay out: to find them, hwloc would load GPU drivers into this process. */
    if (with_pci)
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
}

int locality_load(hwloc_topology_t *topology, bool with_pci, inspan_error *error)
{
    hwloc_topology_t loaded;
    if (hwloc_topology_init(&loaded) != 0)
        return error_system(error, "cannot start hwloc");
    leave_out_the_costly(loaded, with_pci);
    if (hwloc_topology_load(loaded) != 0) {
        const int code = error_system(error, "hwloc cannot read this machine's cores");
        hwloc_topology_destroy(loaded);
        return code;
    }
    *topology = loaded;
    return 0;
}

static hwloc_obj_t ancestor(hwloc_obj_t object, hwloc_obj_type_t type)
{
    while (object && object->type != type)
        object = object->parent;
    return object;
}

/* Several NUMA nodes can be local to one CPU (HBM, CXL). The first of the nearest is its own. */
static hwloc_obj_t nearest_memory(hwloc_obj_t object)
{
    while (!object->memory_first_child && object->parent)
        object = object->parent;
    while (object->memory_first_child)
        object = object->memory_first_child;
    return object;
}

hwloc_obj_t locality_object(hwloc_obj_t pu, enum level level)
{
    static const hwloc_obj_type_t types[] = {
        [LEVEL_HWTHREAD] = HWLOC_OBJ_PU, [LEVEL_CORE] = HWLOC_OBJ_CORE,
        [LEVEL_L1] = HWLOC_OBJ_L1CACHE,  [LEVEL_L2] = HWLOC_OBJ_L2CACHE,
        [LEVEL_L3] = HWLOC_OBJ_L3CACHE,  [LEVEL_SOCKET] = HWLOC_OBJ_PACKAGE,
    };
    if (level == LEVEL_NUMA)
        return nearest_memory(pu);
    if (level >= LEVEL_NODE)
        return ancestor(pu, HWLOC_OBJ_MACHINE);
    for (; level > LEVEL_HWTHREAD; level--) {
        hwloc_obj_t object = ancestor(pu, types[level]);
        if (object)
            return object;
    }
    return pu;
}

static hwloc_obj_t next_pu(hwloc_topology_t topology, hwloc_const_cpuset_t cpus,
                           hwloc_obj_t previous)
{
    return hwloc_get_next_obj_inside_cpuset_by_type(topology, cpus, HWLOC_OBJ_PU, previous);
}

hwloc_obj_t locality_next_core(hwloc_topology_t topology, hwloc_const_cpuset_t cpus,
                               hwloc_obj_t previous)
{
    hwloc_obj_t core = previous ? locality_object(previous, LEVEL_CORE) : NULL;
    hwloc_obj_t pu = next_pu(topology, cpus, previous);
    while (pu && locality_object(pu, LEVEL_CORE) == core)
        pu = next_pu(topology, cpus, pu);
    return pu;
}

static void name_object(char *out, const struct locality_site *site, enum level level,
                        hwloc_obj_t object)
{
    if (level == LEVEL_CLUSTER) {
        snprintf(out, OBJECT_NAME_BYTES, "cluster");
    } else if (level == LEVEL_CU && site->nearest_switch[0]) {
        snprintf(out, OBJECT_NAME_BYTES, "switch:%s", site->nearest_switch);
    } else if (level >= LEVEL_NODE) {
        snprintf(out, OBJECT_NAME_BYTES, "%s", site->host);
    } else {
        char type[32];
        hwloc_obj_type_snprintf(type, sizeof type, object, 0);
        snprintf(out, OBJECT_NAME_BYTES, "%s/%s:%u", site->host, type, object->logical_index);
    }
}

/* Moves the CPUs of `first`'s group from `left` to `members`, and counts its cores. */
static unsigned gather(hwloc_obj_t first, enum level level, hwloc_const_cpuset_t core_starts,
                       hwloc_cpuset_t left, hwloc_cpuset_t members)
{
    hwloc_obj_t object = locality_object(first, level);
    unsigned cores = 0;
    hwloc_bitmap_zero(members);
    for (hwloc_obj_t pu = first; pu && hwloc_bitmap_isset(object->cpuset, pu->os_index);
         pu = pu->next_cousin) {
        if (!hwloc_bitmap_isset(left, pu->os_index) || locality_object(pu, level) != object)
            continue;
        hwloc_bitmap_clr(left, pu->os_index);
        hwloc_bitmap_set(members, pu->os_index);
        cores += (unsigned)hwloc_bitmap_isset(core_starts, pu->os_index);
    }
    return cores;
}

int locality_groups(hwloc_topology_t topology, const struct locality_site *site,
                    hwloc_const_cpuset_t cpus, enum level level,
                    void (*on_group)(void *user, const struct locality_group *group), void *user,
                    inspan_error *error)
{
    /* As copies they are large enough, so no later change to them can fail. */
    hwloc_cpuset_t left = hwloc_bitmap_dup(cpus);
    hwloc_cpuset_t members = hwloc_bitmap_dup(cpus);
    hwloc_cpuset_t core_starts = hwloc_bitmap_dup(cpus);
    const bool allocated = left && members && core_starts;
    if (allocated) {
        hwloc_bitmap_zero(core_starts);
        for (hwloc_obj_t pu = NULL; (pu = locality_next_core(topology, cpus, pu));)
            hwloc_bitmap_set(core_starts, pu->os_index);
        for (hwloc_obj_t pu = NULL; (pu = next_pu(topology, left, pu));) {
            char object[OBJECT_NAME_BYTES];
            name_object(object, site, level, locality_object(pu, level));
            const unsigned cores = gather(pu, level, core_starts, left, members);
            on_group(user, &(struct locality_group){level, object, members, cores});
        }
    }
    hwloc_bitmap_free(left);
    hwloc_bitmap_free(members);
    hwloc_bitmap_free(core_starts);
    return allocated ? 0 : error_no_memory(error);
}
