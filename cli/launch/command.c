#include "cli/launch/command.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

/* Beside this program when installed; else where the build puts it. */
static int add_inspand(struct words *command, inspan_error *error)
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
    if (plan->no_workers)
        words_add(command, "--no-workers");
    /* Clients of other hosts must still get in when a restart finds only one host left. */
    if (plan->listen || plan_launcher(plan, &plan->shape) == LAUNCHER_MPIRUN)
        words_add(command, "--listen");
    if (plan->until_idle)
        words_add(command, "--until-idle");
}

static void add_mpirun(struct words *command, const struct plan *plan)
{
    const char *chosen = getenv("INSPAN_MPIRUN");
    words_add(command, chosen && *chosen ? chosen : MPIRUN_PATH);
    words_extend(command, plan->words);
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
    if (plan_launcher(plan, shape) != LAUNCHER_NONE) {
        add_mpirun(command, plan);
        add_placement(command, plan, shape);
        if (OPEN_MPI_MAJOR)
            add_open_mpi_options(command, plan);
    }
    const int failure = add_inspand(command, error);
    add_inspand_options(command, plan);
    return failure;
}

void command_for_probe(struct words *command, const struct plan *plan, const char *host,
                       const char *token)
{
    add_mpirun(command, plan);
    char *name = must_strdup(host);
    add_placement(command, plan, &(struct shape){.ranks = 1, .hosts = {&name, 1}});
    free(name);
    WORDS_ADD(command, "/bin/echo", token);
}
