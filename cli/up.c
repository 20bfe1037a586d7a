/* inspan up: starts a cluster, unless one is up. */
#include "cli/capacity.h"
#include "cli/commands.h"
#include "cli/launch/start.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/query.h"
#include "cli/units.h"
#include "common/error.h"
#include "transport/directory.h"

#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_RANKS 1000000
#define LEAST_SILENCE_MS 100
#define MOST_SILENCE_MS (UINT64_C(24) * 3600 * 1000)

struct request {
    char *directory, *ranks, *hosts, *opencl_devices, *silence;
    int no_workers, listen, take_over, foreground, until_idle, quiet, local, json;
    const char *const *words;
};

static int read_silence(const char *text, struct plan *plan, inspan_error *error)
{
    if (units_parse_duration("--silence", text, &plan->silence_ms, error))
        return error->code;
    if (plan->silence_ms < LEAST_SILENCE_MS || plan->silence_ms > MOST_SILENCE_MS)
        return error_set(error, INSPAN_EINVAL, "--silence takes from 100ms to 1d, not %s", text);
    return 0;
}

static int make_plan(const struct request *request, struct plan *plan, inspan_error *error)
{
    *plan = (struct plan){
        .words = request->words,
        .opencl_devices = request->opencl_devices,
        .silence_ms = DEFAULT_SILENCE_MS,
        .no_workers = request->no_workers,
        .listen = request->listen,
        .take_over = request->take_over,
        .until_idle = request->until_idle,
        .foreground = request->foreground,
        .local = request->local,
    };
    const char *devices = request->opencl_devices;
    if (devices && strcmp(devices, "gpu") != 0 && strcmp(devices, "all") != 0 &&
        strcmp(devices, "none") != 0)
        return error_set(error, INSPAN_EINVAL, "--opencl-devices takes gpu, all or none, not '%s'",
                         devices);
    if ((request->silence && read_silence(request->silence, plan, error)) ||
        (request->ranks &&
         units_parse_count("--ranks", request->ranks, MOST_RANKS, &plan->shape.ranks, error)) ||
        (request->hosts && shape_read_hosts(&plan->shape, request->hosts, error)))
        return error->code;
    return directory_find(request->directory, plan->directory, error);
}

static int announce(const struct plan *plan, const struct start *start, bool json,
                    inspan_error *error)
{
    const bool started = start->supervisor != 0;
    json_t *status = query_ask(plan->directory, "status", QUERY_TIMEOUT_MS, error);
    if (!status)
        return error->code;
    json_object_set_new(status, "started", json_boolean(started));
    if (json)
        output_json(status);
    else
        output_line("the cluster of %s is %s%s: %s", plan->directory, started ? "up" : "already up",
                    start->until_idle ? ", until it is idle" : "", capacity_describe(status).text);
    json_decref(status);
    fflush(stdout);
    return 0;
}

/* The supervisor is a fork, and must not hold what the caller left open. This comes before libuv
 * opens anything of its own. */
static void close_inherited_descriptors(void)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) == 0)
        return;
#endif
    for (long fd = sysconf(_SC_OPEN_MAX) - 1; fd > STDERR_FILENO; fd--)
        close((int)fd);
}

static int up(const struct request *request)
{
    close_inherited_descriptors();
    struct plan plan;
    struct start start = {0};
    inspan_error error;
    int failure = make_plan(request, &plan, &error);
    if (!failure)
        failure = start_cluster(&plan, &start, &error);
    if (!failure && (request->json || !request->quiet))
        failure = announce(&plan, &start, request->json, &error);
    if (start.supervisor && plan.foreground)
        failure = start_await_end(&start, &error);
    shape_fini(&plan.shape);
    if (start_interruption())
        return 128 + start_interruption();
    return failure ? output_failure(&error) : 0;
}

int up_main(int argc, const char **argv)
{
    struct request request = {0};
    const struct poptOption options[] = {
        OPTION_DIR(&request.directory),
        OPTION_TEXT("ranks", &request.ranks, "N", "ranks in all (default: one a host)"),
        OPTION_TEXT("hosts", &request.hosts, "A,B", "hosts to use (default: this one)"),
        OPTION_FLAG("no-workers", &request.no_workers, "the broker's rank does no work"),
        OPTION_TEXT("opencl-devices", &request.opencl_devices, "KIND",
                    "gpu (default), all or none"),
        OPTION_FLAG("listen", &request.listen, "take clients of other hosts, over TLS"),
        OPTION_TEXT("silence", &request.silence, "DURATION",
                    "give up a rank that is silent this long (default: 15s)"),
        OPTION_FLAG("take-over", &request.take_over, "the directory's last owner is gone"),
        OPTION_FLAG("foreground", &request.foreground, "stay until the cluster ends"),
        OPTION_FLAG("until-idle", &request.until_idle, "end when there is no client and no job"),
        OPTION_FLAG("local", &request.local, "compute here, though this host has a scheduler"),
        OPTION_FLAG("quiet", &request.quiet, "print only errors"),
        OPTION_JSON(&request.json),
        POPT_TABLEEND,
    };
    const struct usage usage = {
        .synopsis = "up [OPTION...] [-- MPIRUN_OPTION...]",
        .description = "Starts a cluster and returns when it is ready. If its broker or launcher\n"
                       "dies, it is started again on the hosts that are left.\n\n"
                       "Examples:\n"
                       "  inspan up\n"
                       "  inspan up --hosts n1,n2,n3 -- --mca btl_tcp_if_include eth1\n",
        .options = options,
        .words = &request.words,
    };
    int status;
    if (options_parse(&usage, argc, argv, &status))
        status = up(&request);
    options_free(&usage);
    return status;
}
