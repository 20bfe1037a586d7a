/* inspan join: lends this allocation, or this machine, to a broker that is up. */
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/launch/request.h"
#include "cli/launch/start.h"
#include "cli/look.h"
#include "cli/output.h"
#include "cli/units.h"
#include "common/error.h"

#include <stdio.h>
#include <stdlib.h>

/* A batch job's own directory has no broker, so with none named this is the cluster that is up. */
static int find_broker(struct plan *plan)
{
    int status;
    json_t *answer = look(NULL, "summary", false, &status);
    if (!answer)
        return status ? status : EXIT_USAGE;
    snprintf(plan->directory, sizeof plan->directory, "%s",
             field_text(json_object_get(answer, "broker"), "dir"));
    json_decref(answer);
    return 0;
}

static int work(struct plan *plan, bool quiet)
{
    struct start start = {0};
    inspan_error error;
    int failure = start_island(plan, &start, &error);
    if (!failure && !quiet) {
        output_line("joined the cluster of %s", plan->directory);
        fflush(stdout);
    }
    if (!failure)
        failure = start_await_end(&start, &error);
    if (start_interruption())
        return 128 + start_interruption();
    /* The work that is left is the broker's, and nothing here needs to be run again. */
    return failure && failure != INSPAN_ESTOPPED ? output_failure(&error) : 0;
}

static int read_idle(const char *text, struct plan *plan, inspan_error *error)
{
    if (units_parse_duration("--idle", text, &plan->idle_ms, error))
        return error->code;
    return plan->idle_ms ? 0 : error_set(error, INSPAN_EINVAL, "--idle must be more than zero");
}

static int join(const struct request *request, const char *idle)
{
    start_close_inherited();
    struct plan plan = {.join = true, .foreground = true};
    inspan_error error;
    int status = 0;
    const char *variable = getenv("INSPAN_DIR");
    if (request_fill_plan(request, &plan, &error) || (idle && read_idle(idle, &plan, &error)))
        status = output_failure(&error);
    else if (!request->directory && !(variable && *variable))
        status = find_broker(&plan);
    if (status == 0)
        status = work(&plan, request->quiet);
    plan_fini(&plan);
    return status;
}

int join_main(int argc, const char **argv)
{
    struct request request = {0};
    char *idle = NULL;
    const struct poptOption options[] = {
        REQUEST_OPTIONS(&request),
        OPTION_TEXT("idle", &idle, "DURATION", "leave after this long without work"),
        POPT_TABLEEND,
    };
    const struct usage usage = {
        .synopsis = "join [OPTION...] [-- LAUNCHER_OPTION...]",
        .description = "Adds this batch job's nodes, or this machine, to a cluster that is up. It\n"
                       "stays until the cluster stops, the job's time runs out, or it is idle.\n\n"
                       "Example:\n"
                       "  inspan up --no-workers --listen\n"
                       "  sbatch --nodes 4 --wrap 'inspan join --idle 5m'\n",
        .options = options,
        .words = &request.words,
    };
    int status;
    if (options_parse(&usage, argc, argv, &status))
        status = join(&request, idle);
    options_free(&usage);
    return status;
}
