#include "cli/launch/settle.h"

#include "cli/launch/pbs.h"
#include "cli/launch/slurm.h"
#include "common/alloc.h"
#include "common/allocation.h"
#include "common/error.h"

#include <popt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_STEPS 128

void settle_log(struct plan *plan)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const char *id = allocation_id();
    const char *name = id && !strchr(id, '/') ? id : host;
    plan->log = plan->join ? must_format("%s/island.%.100s.%d.log", plan->directory, name, getpid())
                           : must_format("%s/log", plan->directory);
}

static char *node_file(const struct plan *plan)
{
    return must_format("%s.nodes", plan->log);
}

static void take_hosts(struct plan *plan)
{
    const struct roster *roster = &plan->roster;
    struct shape *shape = &plan->shape;
    if (shape->hosts.count || plan->choice == CHOICE_NONE ||
        (!plan->by_srun && plan_words_place_ranks(plan)))
        return;
    const size_t count =
        shape->ranks && shape->ranks < roster->count ? shape->ranks : roster->count;
    if (count == 1 && roster->on_first_node && !plan->by_srun)
        return;
    for (size_t i = 0; i < count; i++)
        words_add(&shape->hosts, roster->nodes[i].name);
}

static void use_launcher(struct plan *plan, bool srun)
{
    plan->by_srun = srun;
    words_fini(&plan->launcher_words);
    const char *text = plan->settings.values[srun ? SETTING_SRUN_OPTIONS : SETTING_MPIRUN_OPTIONS];
    const char **words;
    int count;
    if (text && poptParseArgvString(text, &count, &words) == 0) {
        words_extend(&plan->launcher_words, words);
        free((void *)words);
    }
    words_extend(&plan->launcher_words, plan->words);
}

/* mpirun comes first, because it lets the other ranks go on when one dies. But on its own node it
 * has only what the calling step has, and where nodes differ it needs an srun for each. */
static void choose_launcher(struct plan *plan)
{
    const struct roster *roster = &plan->roster;
    const bool srun_can = roster->scheduler == SCHEDULER_SLURM && roster->count > 0;
    const bool open = plan->choice == CHOICE_AUTO && srun_can && !plan->words[0] &&
                      (roster->count > 1 || !roster->on_first_node);
    const bool srun_better =
        getenv("SLURM_STEP_ID") ||
        (!slurm_is_uniform(roster) && (!OPEN_MPI_MAJOR || roster->count > MOST_STEPS));
    use_launcher(plan, open ? srun_better : srun_can && plan->choice == CHOICE_SRUN);
    plan->has_other_launcher = open;
}

bool settle_on_other_launcher(struct plan *plan)
{
    if (!plan->has_other_launcher || !plan->shape.hosts.count)
        return false;
    plan->has_other_launcher = false;
    use_launcher(plan, !plan->by_srun);
    return true;
}

/* Counting from the present CPU spreads the users of one machine over it. */
static void confine(unsigned most)
{
    cpu_set_t allowed, kept;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        (unsigned)CPU_COUNT(&allowed) <= most)
        return;
    CPU_ZERO(&kept);
    for (unsigned cpu = (unsigned)sched_getcpu(); (unsigned)CPU_COUNT(&kept) < most; cpu++)
        if (CPU_ISSET(cpu % CPU_SETSIZE, &allowed))
            CPU_SET(cpu % CPU_SETSIZE, &kept);
    sched_setaffinity(0, sizeof kept, &kept);
}

/* A broker that is reached through ssh would not see the caller's environment. */
static void pass_on(struct plan *plan, const char *variable, enum setting key)
{
    const char *value = plan->settings.values[key];
    if (value && plan_spans_hosts(plan, &plan->shape))
        words_take(&plan->rank_variables, must_format("%s=%s", variable, value));
}

static int check_cap(const struct plan *plan, inspan_error *error)
{
    const unsigned most = settings_cap(&plan->settings, SETTING_MAX_RANKS);
    if (shape_ranks(&plan->shape) > most)
        return error_set(error, INSPAN_EINVAL,
                         "that makes %u ranks, but max_ranks is %u; give --ranks or fewer nodes",
                         shape_ranks(&plan->shape), most);
    return 0;
}

int settle_plan(struct plan *plan, inspan_error *error)
{
    const int failure = roster_read(&plan->roster, error);
    if (failure && plan->choice != CHOICE_NONE)
        return failure;
    choose_launcher(plan);
    take_hosts(plan);
    if (check_cap(plan, error))
        return error->code;
    if (plan->roster.scheduler == SCHEDULER_NONE)
        confine(settings_cap(&plan->settings, SETTING_MAX_LOCAL_CPUS));
    pass_on(plan, "INSPAN_PORTS", SETTING_PORTS);
    pass_on(plan, "INSPAN_INTERFACE", SETTING_INTERFACE);
    if (failure || plan->roster.scheduler != SCHEDULER_PBS || !plan->roster.count)
        return 0;
    char *path = node_file(plan);
    const int unshared = pbs_share_nodes(&plan->roster, path, &plan->rank_variables, error);
    free(path);
    return unshared;
}

void settle_undo(const struct plan *plan)
{
    char *path = node_file(plan);
    unlink(path);
    free(path);
}
