#include "worker/machine/allocation.h"

#include "common/alloc.h"
#include "common/util.h"
#include "worker/machine/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* mpirun binds ranks unasked, on the guess that they compute. CPUs that the user listed are meant.
 * Open MPI 5 tells a rank neither whether nor why it was bound. */
static bool bound_by_mpirun(void)
{
    if (getenv("OMPI_MCA_hwloc_base_cpu_list") || getenv("OMPI_MCA_hwloc_base_cpu_set") ||
        getenv("OMPI_MCA_orte_rankfile") || getenv("OMPI_MCA_rmaps_rank_file_path"))
        return false;
    return getenv("OMPI_MCA_orte_bound_at_launch") || getenv("PRTE_LAUNCHED");
}

/* The nearest ancestor that is mpirun or its daemon, past any wrapper script; or 0. */
static pid_t find_launcher(void)
{
    static const char *const names[] = {"Name:\tmpirun", "Name:\tmpiexec", "Name:\torte",
                                        "Name:\tprte", NULL};
    for (pid_t pid = getppid(); pid > 0;) {
        char status[1024];
        system_read(status, sizeof status, "/proc/%d/status", (int)pid);
        if (system_entry_matches(status, names))
            return pid;
        pid = (pid_t)system_field(status, "PPid:");
    }
    return 0;
}

/* The launcher's own binding is the allocation, where no control group says so. */
static void restrict_to_binding(hwloc_cpuset_t cpus, hwloc_topology_t topology)
{
    const pid_t launcher = bound_by_mpirun() ? find_launcher() : 0;
    hwloc_cpuset_t bound = must(hwloc_bitmap_alloc());
    const int failed = launcher ? hwloc_get_proc_cpubind(topology, launcher, bound, 0)
                                : hwloc_get_cpubind(topology, bound, HWLOC_CPUBIND_THREAD);
    if (!failed && hwloc_bitmap_intersects(cpus, bound))
        hwloc_bitmap_and(cpus, cpus, bound);
    hwloc_bitmap_free(bound);
    if (launcher)
        hwloc_set_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS);
}

/* How many lines of PBS's node file name this host. */
static uint64_t pbs_slots(void)
{
    const char *path = getenv("PBS_NODEFILE");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const size_t length = strcspn(host, ".");
    uint64_t slots = 0;
    for (char line[512]; fgets(line, sizeof line, file);)
        slots += strcspn(line, ".\n") == length && strncmp(line, host, length) == 0;
    fclose(file);
    return slots;
}

/* Torque has a line for each CPU. PBS Professional has one for each rank, of NCPUS threads. */
static uint64_t batch_cpus(void)
{
    if (getenv("SLURM_JOB_ID"))
        return system_variable("SLURM_CPUS_ON_NODE");
    return pbs_slots() * (getenv("PBS_NUM_PPN") ? 1 : system_variable("NCPUS"));
}

static uint64_t batch_memory(void)
{
    const uint64_t node_mib = system_variable("SLURM_MEM_PER_NODE");
    return MIB * (node_mib ? node_mib : system_variable("SLURM_MEM_PER_CPU") * batch_cpus());
}

static uint64_t installed_memory(hwloc_topology_t topology)
{
    uint64_t memory = 0;
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));)
        if (hwloc_bitmap_isset(hwloc_topology_get_allowed_nodeset(topology), node->os_index))
            memory += node->attr->numanode.local_memory;
    return memory ? memory : (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

void allocation_init(struct allocation *allocation, hwloc_topology_t topology)
{
    *allocation = (struct allocation){
        .cpus = must(hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(topology))),
    };
    if (hwloc_topology_is_thissystem(topology)) {
        char membership[8192];
        system_read(membership, sizeof membership, "/proc/self/cgroup");
        cgroup_read(&allocation->cgroup, membership, "/sys/fs/cgroup");
        restrict_to_binding(allocation->cpus, topology);
    }
    const uint64_t cores = system_tighter(allocation->cgroup.cores, batch_cpus());
    allocation->most_cores = (unsigned)MIN(cores, UINT_MAX);
    allocation->memory = system_tighter(installed_memory(topology),
                                        system_tighter(allocation->cgroup.memory, batch_memory()));
}

void allocation_fini(struct allocation *allocation)
{
    hwloc_bitmap_free(allocation->cpus);
}

uint64_t allocation_free_memory(const struct allocation *allocation)
{
    char text[512];
    system_read(text, sizeof text, "/proc/meminfo");
    const uint64_t available = system_field(text, "MemAvailable:") * KIB;
    const uint64_t used = allocation->cgroup.memory ? cgroup_memory_used(&allocation->cgroup) : 0;
    return used < allocation->memory ? MIN(available, allocation->memory - used) : 0;
}
