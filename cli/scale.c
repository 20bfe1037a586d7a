/* inspan scale: asks a batch scheduler for allocations as the backlog needs them. */
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/scale/scaler.h"
#include "cli/units.h"
#include "common/error.h"
#include "common/log.h"
#include "common/settings.h"
#include "transport/directory.h"

#include <stdlib.h>

#define MOST_ALLOCATIONS 10000
#define DEFAULT_IDLE_MS 60000
#define DEFAULT_POLL_MS 30000
#define LEAST_MS 100

struct request {
    char *directory, *most, *idle, *poll, *scheduler, *parent;
    int quiet;
    const char *const *words;
};

static int read_duration(const char *option, const char *text, uint64_t *ms, inspan_error *error)
{
    if (text && units_parse_duration(option, text, ms, error))
        return error->code;
    if (*ms < LEAST_MS)
        return error_set(error, INSPAN_EINVAL, "%s takes 100ms or more, not %s", option, text);
    return 0;
}

static int read_most(const char *text, unsigned *most, inspan_error *error)
{
    if (!text)
        return error_set(error, INSPAN_EINVAL,
                         "say with --max N how many allocations there may be at once");
    struct settings settings;
    const int failure = settings_read(&settings, error) ||
                        units_parse_count("--max", text, MOST_ALLOCATIONS, most, error);
    const unsigned cap = settings_cap(&settings, SETTING_MAX_ALLOCATIONS);
    settings_fini(&settings);
    if (failure)
        return error->code;
    if (*most > cap)
        log_warning("max_allocations of inspan.conf lowers --max to %u", cap);
    *most = MIN(*most, cap);
    return 0;
}

static int read_parent(const char *text, struct process *parent, inspan_error *error)
{
    unsigned pid;
    if (units_parse_count("--parent", text, INT_MAX, &pid, error))
        return error->code;
    *parent = process_find((pid_t)pid, NULL);
    return parent->pid ? 0 : error_set(error, INSPAN_EINVAL, "there is no process %u", pid);
}

static int scale(const struct request *request)
{
    char directory[PATH_MAX], self[PATH_MAX];
    struct holdings holdings = {.words = request->words,
                                .directory = directory,
                                .self = self,
                                .poll_ms = DEFAULT_POLL_MS,
                                .quiet = request->quiet,
                                .policy.idle_ms = DEFAULT_IDLE_MS};
    struct process parent = {0};
    inspan_error error;
    if (read_most(request->most, &holdings.policy.most, &error) ||
        read_duration("--idle", request->idle, &holdings.policy.idle_ms, &error) ||
        read_duration("--poll", request->poll, &holdings.poll_ms, &error) ||
        (request->parent && read_parent(request->parent, &parent, &error)) ||
        queue_choose(request->scheduler, &holdings.queue, &error) ||
        queue_check_words(holdings.queue, request->words, &error) ||
        directory_find(request->directory, directory, &error) ||
        (!realpath("/proc/self/exe", self) && error_system(&error, "cannot find this program")))
        return output_failure(&error);
    holdings.policy.pause_ms = holdings.poll_ms;
    return scaler_run(&holdings, parent);
}

int scale_main(int argc, const char **argv)
{
    struct request request = {0};
    const struct poptOption options[] = {
        OPTION_DIR(&request.directory),
        OPTION_TEXT("max", &request.most, "N", "most allocations at once, queued or running"),
        OPTION_TEXT("idle", &request.idle, "DURATION",
                    "let one go after this long without work (default: 1m)"),
        OPTION_TEXT("scheduler", &request.scheduler, "NAME",
                    "slurm or pbs (default: the one on PATH)"),
        OPTION_TEXT("poll", &request.poll, "DURATION",
                    "ask the scheduler at most this often (default: 30s)"),
        OPTION_TEXT("parent", &request.parent, "PID", "end when that process does"),
        OPTION_FLAG("quiet", &request.quiet, "print only warnings and errors"),
        POPT_TABLEEND,
    };
    const struct usage usage = {
        .synopsis = "scale --max N [OPTION...] [-- SBATCH_OR_QSUB_OPTION...]",
        .description = "Submits batch jobs that join the cluster while it has a backlog that they\n"
                       "could run, and starts a broker if none is up. It stays until it is ended,\n"
                       "and then cancels what it has queued.\n\n"
                       "Examples:\n"
                       "  inspan scale --max 8 -- --nodes 4 --time 2:00:00 &\n"
                       "  inspan scale --max 8 -- -l select=4:ncpus=64 -l walltime=2:00:00 &\n",
        .options = options,
        .words = &request.words,
    };
    int status;
    if (options_parse(&usage, argc, argv, &status))
        status = scale(&request);
    options_free(&usage);
    return status;
}
