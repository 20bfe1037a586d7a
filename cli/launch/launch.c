#include "cli/launch/launch.h"

#include "cli/launch/environment.h"
#include "cli/launch/slurm.h"
#include "common/error.h"
#include "common/smallfile.h"
#include "common/spawn.h"
#include "topology/plugins.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* mpirun gives its ranks a second between SIGTERM and SIGKILL. */
#define TERMINATE_TIMEOUT_MS 2500

static int write_agent(const struct plan *plan, const struct scratch *scratch, inspan_error *error)
{
    char path[PATH_MAX];
    if (!*scratch->temporary || smallfile_path(path, scratch->temporary, AGENT_FOLDER) != 0 ||
        mkdir(path, S_IRWXU) != 0 || smallfile_path(path, scratch->temporary, AGENT_FILE) != 0)
        return error_set(error, INSPAN_ESYSTEM, "cannot make a temporary folder; set TMPDIR");
    return slurm_write_agent(plan, path, error);
}

int launch_start(struct launch *launch, const struct plan *plan, enum launcher launcher,
                 const struct words *command, int output, inspan_error *error)
{
    *launch = (struct launch){0};
    scratch_make_temporary(&launch->scratch, plan->settings.values[SETTING_TMPDIR]);
    if (launcher == LAUNCHER_MPIRUN_HERE)
        scratch_make_memory(&launch->scratch);
    plugins_avoid();
    struct words environment = environment_make(plan, launcher, &launch->scratch);
    char here[PATH_MAX];
    const struct spawn spawn = {
        .path = command->items[0],
        .argv = command->items,
        .envp = environment.items,
        .directory = getcwd(here, sizeof here) ? NULL : "/", /* mpirun needs one that exists */
        .fds = {0, output, STDERR_FILENO},
        .new_session = true,
    };
    pid_t pid = 0;
    int failure = plan_needs_agent(plan) ? write_agent(plan, &launch->scratch, error) : 0;
    if (!failure)
        failure = spawn_child(&spawn, &pid, error);
    words_fini(&environment);
    if (failure)
        scratch_remove(&launch->scratch);
    else /* the pid counts even if it has ended already */
        launch->launcher = (struct process){pid, process_find(pid, NULL).started};
    return failure;
}

void launch_end(struct launch *launch, uint64_t grace_ms)
{
    if (!process_await(launch->launcher, grace_ms)) {
        process_signal(launch->launcher, SIGTERM);
        if (!process_await(launch->launcher, TERMINATE_TIMEOUT_MS))
            process_kill_session(launch->launcher);
    }
    scratch_remove(&launch->scratch);
    launch->launcher = (struct process){0};
}
