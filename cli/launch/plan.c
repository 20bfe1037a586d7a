#include "cli/launch/plan.h"

#include "cli/launch/hostlist.h"
#include "cli/launch/slurm.h"
#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"
#include "transport/directory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int shape_read_hosts(struct shape *shape, const char *list, inspan_error *error)
{
    char *copy = must_strdup(list);
    int failure = 0;
    for (char *rest = copy; rest && !failure;) {
        const char *host = strsep(&rest, ",");
        if (!host_name_is_plain(host))
            failure = error_set(error, INSPAN_EINVAL,
                                "--hosts takes names with commas between them; '%s' is none", host);
        else if (words_contain(&shape->hosts, host))
            failure = error_set(error, INSPAN_EINVAL,
                                "--hosts names %s twice; --ranks puts more ranks on a host", host);
        else
            words_add(&shape->hosts, host);
    }
    free(copy);
    if (!failure && shape_ranks(shape) < shape->hosts.count)
        return error_set(error, INSPAN_EINVAL, "--ranks %u is too few for %zu hosts", shape->ranks,
                         shape->hosts.count);
    return failure;
}

unsigned shape_ranks(const struct shape *shape)
{
    return shape->ranks ? shape->ranks : (unsigned)MAX(shape->hosts.count, 1);
}

void shape_fini(struct shape *shape)
{
    words_fini(&shape->hosts);
}

void plan_fini(struct plan *plan)
{
    shape_fini(&plan->shape);
    settings_fini(&plan->settings);
    words_fini(&plan->resources);
    free(plan->log);
    roster_fini(&plan->roster);
    words_fini(&plan->launcher_words);
    words_fini(&plan->rank_variables);
}

bool host_is_this(const char *host)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    return strcmp(host, name) == 0;
}

bool plan_has_option(const struct plan *plan, const char *const *options)
{
    for (char *const *word = plan->launcher_words.items; word && *word; word++) {
        const char *name = *word + strspn(*word, "-");
        const size_t length = strcspn(name, "=");
        for (const char *const *option = options; name != *word && *option; option++)
            if (strlen(*option) == length && strncmp(name, *option, length) == 0)
                return true;
    }
    return false;
}

bool plan_words_place_ranks(const struct plan *plan)
{
    return PLAN_HAS_OPTION(plan, "H", "host", "hosts", "hostfile", "machinefile", "rankfile", "rf",
                           "default-hostfile");
}

static bool stays_here(const struct plan *plan, const struct shape *shape)
{
    if (plan_words_place_ranks(plan))
        return false;
    for (size_t i = 0; i < shape->hosts.count; i++)
        if (!host_is_this(shape->hosts.items[i]) && strcmp(shape->hosts.items[i], "localhost") != 0)
            return false;
    return true;
}

enum launcher plan_launcher(const struct plan *plan, const struct shape *shape)
{
    if (plan->choice == CHOICE_NONE)
        return LAUNCHER_NONE;
    if (plan->by_srun)
        return LAUNCHER_SRUN;
    if (!stays_here(plan, shape))
        return LAUNCHER_MPIRUN;
    return shape_ranks(shape) == 1 && !plan->words[0] ? LAUNCHER_NONE : LAUNCHER_MPIRUN_HERE;
}

bool plan_needs_agent(const struct plan *plan)
{
    return OPEN_MPI_MAJOR && plan->roster.scheduler == SCHEDULER_SLURM && !plan->by_srun &&
           plan->shape.hosts.count && !slurm_is_uniform(&plan->roster);
}

bool plan_spans_hosts(const struct plan *plan, const struct shape *shape)
{
    return plan_launcher(plan, shape) >= LAUNCHER_MPIRUN;
}

/* The name of the batch scheduler that this host is set up for, or NULL. */
static const char *configured_scheduler(void)
{
    static const struct {
        const char *name, *variable, *file;
    } signs[] = {
        {"Slurm", "SLURM_CONF", "/etc/slurm/slurm.conf"},
        {"Slurm", "SLURM_CONF", "/etc/slurm-llnl/slurm.conf"},
        {"Slurm", "SLURM_CONF", "/run/slurm/conf/slurm.conf"},
        {"PBS", "PBS_CONF_FILE", "/etc/pbs.conf"},
        {"PBS", "PBS_CONF_FILE", "/var/spool/torque/server_name"},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        const char *chosen = getenv(signs[i].variable);
        if (access(chosen && *chosen ? chosen : signs[i].file, F_OK) == 0)
            return signs[i].name;
    }
    return getenv("SLURM_CONF_SERVER") ? "Slurm" : NULL;
}

int plan_check_manners(const struct plan *plan, inspan_error *error)
{
    const char *local = getenv("INSPAN_LOCAL");
    const bool broker_only = plan->no_workers && shape_ranks(&plan->shape) == 1;
    if (plan->local || (local && strcmp(local, "1") == 0) || broker_only ||
        plan->shape.hosts.count || plan_words_place_ranks(plan) || directory_allocation())
        return 0;
    const char *scheduler = configured_scheduler();
    if (!scheduler)
        return 0;
    return error_set(error, INSPAN_EINVAL,
                     "this host has %s, and this is not a batch job, so it may be a login node; "
                     "run in an allocation, or give --local or INSPAN_LOCAL=1 to compute here",
                     scheduler);
}
