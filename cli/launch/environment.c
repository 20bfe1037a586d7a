#include "cli/launch/environment.h"

#include "cli/launch/slurm.h"
#include "common/alloc.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Set by users, though they match a pattern below. */
static const char *const settings[] = {
    "OMPI_MCA_orte_rsh_agent=*",
    "OMPI_MCA_orte_launch_agent=*",
    "OMPI_MCA_orte_keep_fqdn_hostnames=*",
    "PMIX_MCA_*",
    "PMIX_*PREFIX=*",
    NULL,
};

/* With these a rank would try to join the caller's own MPI job or Slurm step. */
static const char *const identity[] = {
    "OMPI_COMM_WORLD_*",
    "OMPI_UNIVERSE_SIZE=*",
    "OMPI_APP_CTX_*",
    "OMPI_NUM_APP_CTX=*",
    "OMPI_FIRST_RANKS=*",
    "OMPI_FILE_LOCATION=*",
    "OMPI_ARGV=*",
    "OMPI_COMMAND=*",
    "OMPI_WORLD_*",
    "PMIX_*",
    "PMI_*",
    "PRTE_LAUNCHED=*",
    "SLURM_STEP*",
    "SLURM_PROCID=*",
    "SLURM_LOCALID=*",
    "SLURM_PMI*",
    "INSPAN_SUPERVISED=*",
    NULL,
};

/* Parameters that are a launcher's doing, if the caller is a rank. */
static const char *const planted[] = {
    "OMPI_MCA_ess*",
    "OMPI_MCA_orte_*",
    "OMPI_MCA_pmix=*",
    "OMPI_MCA_initial_wdir=*",
    "OMPI_MCA_num_procs=*",
    "OMPI_MCA_mpi_oversubscribe=*",
    "OMPI_MCA_rmaps_*",
    "OMPI_MCA_hwloc_base_binding_policy=*",
    "OMPI_MCA_shmem_RUNTIME_QUERY_hint=*",
    "OMPI_MCA_btl_*_backing_directory=*",
    NULL,
};

/* What was asked of sbatch, which srun would take as asked of it. */
static const char *const asked_of_sbatch[] = {
    "SLURM_NTASKS*",     "SLURM_NPROCS*",   "SLURM_CPUS_PER_*",   "SRUN_CPUS_PER_TASK*",
    "SLURM_TRES_*",      "SLURM_GPUS=*",    "SLURM_GPUS_HET_*",   "SLURM_GPUS_PER_*",
    "SLURM_GPU_BIND*",   "SLURM_GRES*",     "SLURM_MEM_PER_GPU*", "SLURM_MEM_BIND*",
    "SLURM_CPU_BIND*",   "SLURM_DIST*",     "SLURM_EXACT=*",      "SLURM_EXCLUSIVE=*",
    "SLURM_OVERCOMMIT*", "S*_EXPORT_ENV=*", "SLURM_HOSTFILE=*",   "SLURM_STD*MODE=*",
    "SLURM_WAIT=*",      "SLURM_SRUN_*",    "SLURM_TIMELIMIT=*",  NULL,
};

/* True of this node, or of the first component, but srun would tell them to all. */
static const char *const own_gpus[] = {"*_VISIBLE_DEVICES=*", "GPU_DEVICE_ORDINAL=*",
                                       "ZE_AFFINITY_MASK=*", NULL};
static const char *const own_memory[] = {"SLURM_MEM_PER_*", NULL};

static bool matches(const char *entry, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, entry, 0) == 0)
            return true;
    return false;
}

static bool is_set(char *const *entries, size_t count, const char *name, size_t length)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(entries[i], name, length) == 0 && entries[i][length] == '=')
            return true;
    return false;
}

static void set_default(struct words *environment, const char *name, const char *value)
{
    if (!is_set(environment->items, environment->count, name, strlen(name)))
        words_take(environment, must_format("%s=%s", name, value));
}

static bool misleads_step(const struct plan *plan, const char *entry)
{
    const struct roster *roster = &plan->roster;
    return roster->scheduler == SCHEDULER_SLURM &&
           (matches(entry, asked_of_sbatch) ||
            (plan->by_srun && roster->has_gpus && matches(entry, own_gpus)) ||
            (roster->heterogeneous && matches(entry, own_memory)));
}

/* What is set already stays. */
static void inherit(struct words *environment, const struct plan *plan)
{
    const size_t own = environment->count;
    const bool is_rank = getenv("OMPI_COMM_WORLD_RANK") || getenv("PMIX_RANK");
    for (char **entry = environ; *entry; entry++) {
        const bool foreign = matches(*entry, identity) || (is_rank && matches(*entry, planted)) ||
                             misleads_step(plan, *entry);
        if (!is_set(environment->items, own, *entry, strcspn(*entry, "=")) &&
            (!foreign || matches(*entry, settings)))
            words_add(environment, *entry);
    }
}

/* Open MPI 5 gave the parameters of its launcher other names. */
static void set_mpirun(struct words *environment, const char *old, const char *new,
                       const char *value)
{
    char *name =
        OPEN_MPI_MAJOR >= 5 ? must_format("PRTE_MCA_%s", new) : must_format("OMPI_MCA_%s", old);
    set_default(environment, name, value);
    free(name);
}

/* A step ends with its command, so the daemons must stay attached, and all at once. */
static void set_agent(struct words *environment, const struct plan *plan,
                      const struct scratch *scratch)
{
    const char *srun = plan->settings.values[SETTING_SRUN];
    char *agent = must_format("/bin/sh %s/" AGENT_FILE, scratch->temporary);
    set_default(environment, "INSPAN_SRUN", srun ? srun : "srun");
    set_mpirun(environment, "ras", "ras", "^slurm");
    set_mpirun(environment, "plm", "plm", OPEN_MPI_MAJOR >= 5 ? "ssh" : "rsh");
    set_mpirun(environment, "plm_rsh_agent", "plm_ssh_agent", agent);
    set_mpirun(environment, "plm_rsh_no_tree_spawn", "plm_ssh_no_tree_spawn", "1");
    set_mpirun(environment, "plm_rsh_num_concurrent", "plm_ssh_num_concurrent", "1000000");
    set_mpirun(environment, "orte_leave_session_attached", "prte_leave_session_attached", "1");
    set_mpirun(environment, "orte_keep_fqdn_hostnames", "prte_keep_fqdn_hostnames", "1");
    free(agent);
}

static void set_step(struct words *environment, const struct plan *plan)
{
    set_default(environment, "SLURM_CPU_BIND", "none");
    if (plan->by_srun) {
        set_default(environment, "SLURM_MPI_TYPE", OPEN_MPI_MAJOR ? "pmix" : "pmi2");
        if (OPEN_MPI_MAJOR >= 5)
            set_default(environment, "PMIX_MCA_psec", "native");
        return;
    }
    char *options = slurm_options_for_mpirun(&plan->roster);
    set_mpirun(environment, "plm_slurm_args", "plm_slurm_args", options);
    free(options);
}

/* Without these a peer that dies in mid-transfer can hang or crash rank 0. */
static void set_survival(struct words *environment)
{
    if (OPEN_MPI_MAJOR >= 5) {
        set_default(environment, "OMPI_MCA_btl_tcp_flags", "send,inplace");
        return;
    }
    set_default(environment, "OMPI_MCA_plm_rsh_no_tree_spawn", "1");
    set_default(environment, "OMPI_MCA_opal_event_include", "epoll");
    set_default(environment, "OMPI_MCA_mpi_event_tick_rate", "1");
}

/* Not looking for networks halves the time to start. */
static void set_one_machine(struct words *environment, const struct scratch *scratch)
{
    set_default(environment, "OMPI_MCA_pml", "ob1");
    set_default(environment, "OMPI_MCA_btl", OPEN_MPI_MAJOR >= 5 ? "self,sm" : "self,vader");
    if (*scratch->memory)
        set_default(environment,
                    OPEN_MPI_MAJOR >= 5 ? "OMPI_MCA_btl_sm_backing_directory"
                                        : "OMPI_MCA_btl_vader_backing_directory",
                    scratch->memory);
}

/* Slurm makes a step's TMPDIR on each node, and nobody removes it. Open MPI 4 removes the folder
 * that it is given, and Open MPI 5 makes one of its own. */
static void set_temporary(struct words *environment, const struct plan *plan,
                          enum launcher launcher, const struct scratch *scratch)
{
    const char *chosen = plan->settings.values[SETTING_TMPDIR];
    if (plan->roster.scheduler != SCHEDULER_SLURM || launcher < LAUNCHER_MPIRUN) {
        set_default(environment, "TMPDIR", scratch->temporary);
        return;
    }
    if (chosen)
        set_default(environment, "TMPDIR", chosen);
    if (launcher == LAUNCHER_MPIRUN && OPEN_MPI_MAJOR < 5)
        set_default(environment, "OMPI_MCA_orte_top_session_dir", scratch->temporary);
}

struct words environment_make(const struct plan *plan, enum launcher launcher,
                              const struct scratch *scratch)
{
    struct words environment = {0};
    if (*scratch->temporary)
        set_temporary(&environment, plan, launcher, scratch);
    if (plan_needs_agent(plan))
        set_agent(&environment, plan, scratch);
    inherit(&environment, plan);
    if (launcher == LAUNCHER_NONE)
        return environment;
    set_default(&environment, "INSPAN_SUPERVISED", "1");
    set_default(&environment, "OMPI_ALLOW_RUN_AS_ROOT", "1");
    set_default(&environment, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    set_survival(&environment);
    if (plan->roster.scheduler == SCHEDULER_SLURM)
        set_step(&environment, plan);

    if (launcher == LAUNCHER_MPIRUN_HERE)
        set_one_machine(&environment, scratch);
    return environment;
}
