#include "cli/launch/command.h"

#include "cli/launch/slurm.h"
#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

/* Beside this program when installed; else where the build puts it. */
int command_add_inspand(struct words *command, inspan_error *error)
{
    static const char *const places[] = {"inspand", "../daemon/inspand"};
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return error_system(error, "cannot find this program through /proc");
    const char *folder = dirname(self);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *place = must_format("%s/%s", folder, places[i]);
        char *path = realpath(place, NULL);
        free(place);
        if (path) {
            words_take(command, path);
            return 0;
        }
    }
    return error_set(error, INSPAN_ENOCLUSTER, "there is no inspand beside inspan in %s", folder);
}

static void add_inspand_options(struct words *command, const struct plan *plan)
{
    WORDS_ADD(command, "--dir", plan->directory, "--silence-ms");
    words_take(command, must_format("%" PRIu64, plan->silence_ms));
    if (plan->opencl_devices)
        WORDS_ADD(command, "--opencl-devices", plan->opencl_devices);
    words_take(command, must_format("--ends-at=%lld", plan->roster.ends_at));
    if (plan->join) {
        words_add(command, "--join");
        words_take(command, must_format("--idle-ms=%" PRIu64, plan->idle_ms));
        return;
    }
    if (plan->no_workers)
        words_add(command, "--no-workers");
    /* Clients of other hosts must still get in when a restart finds only one host left, and a batch
     * job is looked at from the login node. */
    if (plan->listen || plan_spans_hosts(plan, &plan->shape) ||
        plan->roster.scheduler != SCHEDULER_NONE)
        words_add(command, "--listen");
    if (plan->until_idle)
        words_add(command, "--until-idle");
    for (size_t i = 0; i < plan->resources.count; i++)
        words_take(command, must_format("--resource=%s", plan->resources.items[i]));
}

static void add_mpirun(struct words *command, const struct plan *plan)
{
    const char *chosen = plan->settings.values[SETTING_MPIRUN];
    words_add(command, chosen ? chosen : MPIRUN_PATH);
    words_append(command, &plan->launcher_words);
}

static void add_srun(struct words *command, const struct plan *plan, const struct shape *shape,
                     const struct words *program)
{
    const char *chosen = plan->settings.values[SETTING_SRUN];
    words_add(command, chosen ? chosen : "srun");
    slurm_add_step(command, plan, shape, program);
}

static void add_hosts(struct words *command, const struct words *hosts, unsigned ranks)
{
    char *slots = must_format(":%zu", (ranks + hosts->count - 1) / hosts->count);
    words_add(command, OPEN_MPI_MAJOR ? "--host" : "-hosts");
    words_take(command, words_join(hosts, slots));
    free(slots);
}

static void add_placement(struct words *command, const struct plan *plan, const struct shape *shape)
{
    const bool here = plan_launcher(plan, shape) == LAUNCHER_MPIRUN_HERE;
    const bool counted = PLAN_HAS_OPTION(plan, "n", "np", "c", "N", "npernode");
    const bool mapped = PLAN_HAS_OPTION(plan, "map-by", "N", "npernode", "rankfile", "rf");
    const bool hosts_unknown = !here && !shape->hosts.count;
    const bool one_a_host = hosts_unknown && !shape->ranks && !counted;
    if (here) /* or a default host file would send ranks elsewhere */
        add_hosts(command, &(struct words){(char *[]){"localhost"}, 1}, shape_ranks(shape));
    else if (shape->hosts.count)
        add_hosts(command, &shape->hosts, shape_ranks(shape));
    if (!counted && !one_a_host) {
        words_add(command, "-n");
        words_take(command, must_format("%u", shape_ranks(shape)));
    }
    if (OPEN_MPI_MAJOR && !mapped)
        WORDS_ADD(command, "--map-by",
                  one_a_host ? "ppr:1:node:OVERSUBSCRIBE" : "node:OVERSUBSCRIBE");
}

static void add_open_mpi_options(struct words *command, const struct plan *plan)
{
    if (!PLAN_HAS_OPTION(plan, "bind-to"))
        WORDS_ADD(command, "--bind-to", "none");
    /* These let the other ranks go on when one dies. */
    if (OPEN_MPI_MAJOR < 5)
        words_add(command, "--enable-recovery");
    else if (!PLAN_HAS_OPTION(plan, "with-ft"))
        WORDS_ADD(command, "--with-ft", "ulfm");
    WORDS_ADD(command, "-x", "INSPAN_SUPERVISED");
}

int command_for_ranks(struct words *command, const struct plan *plan, const struct shape *shape,
                      inspan_error *error)
{
    struct words program = {0};
    if (plan->rank_variables.count)
        words_add(&program, "/usr/bin/env");
    words_append(&program, &plan->rank_variables);
    const int failure = command_add_inspand(&program, error);
    add_inspand_options(&program, plan);

    const enum launcher launcher = plan_launcher(plan, shape);
    if (launcher == LAUNCHER_MPIRUN || launcher == LAUNCHER_MPIRUN_HERE) {
        add_mpirun(command, plan);
        add_placement(command, plan, shape);
        if (OPEN_MPI_MAJOR)
            add_open_mpi_options(command, plan);
    }
    if (launcher == LAUNCHER_SRUN)
        add_srun(command, plan, shape, &program);
    else
        words_append(command, &program);
    words_fini(&program);
    return failure;
}

void command_for_probe(struct words *command, const struct plan *plan, const struct shape *shape,
                       const char *token)
{
    struct words program = {0};
    WORDS_ADD(&program, "/bin/echo", token);
    if (plan->by_srun) {
        add_srun(command, plan, shape, &program);
    } else {
        add_mpirun(command, plan);
        add_placement(command, plan, shape);
        words_append(command, &program);
    }
    words_fini(&program);
}
