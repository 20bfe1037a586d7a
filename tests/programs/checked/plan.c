#include "tests/programs/checked/plan.h"

#include <popt.h>
#include <string.h>

#include "tests/programs/checked/require.h"

static struct plan plan = {.count = 1, .size = 16, .result_size = 16, .jobs = 1};

/* Options whose fields in the job have types that popt lacks. */
static struct {
    long long window, total, timeout_ms;
    int unordered, retries, cores, no_progress;
    char *on_error;
    char **rules;
} given;

static const struct poptOption options[] = {
    {"count", 0, POPT_ARG_LONGLONG, &plan.count, 0, "packages in a job", "N"},
    {"size", 0, POPT_ARG_LONGLONG, &plan.size, 0, "of a package", "BYTES"},
    {"result-size", 0, POPT_ARG_LONGLONG, &plan.result_size, 0, "of a result", "BYTES"},
    {"shared-size", 0, POPT_ARG_LONGLONG, &plan.shared_size, 0, "of the shared data", "BYTES"},
    {"vary", 0, POPT_ARG_NONE, &plan.vary, 0, "packages and results are up to their size"},
    {"in", 0, POPT_ARG_ARGV, &given.rules, 0, "do something in a callback; see rules.h", "RULE"},
    {"no-serve", 0, POPT_ARG_NONE, &plan.no_serve, 0, "do not call inspan_serve"},
    {"capture", 0, POPT_ARG_NONE, &plan.capture, 0, "count what is printed, and drop it"},

    {"window", 0, POPT_ARG_LONGLONG, &given.window, 0, "the job's", "N"},
    {"total", 0, POPT_ARG_LONGLONG, &given.total, 0, "the job's", "N"},
    {"timeout-ms", 0, POPT_ARG_LONGLONG, &given.timeout_ms, 0, "the job's", "N"},
    {"retries", 0, POPT_ARG_INT, &given.retries, 0, "the job's", "N"},
    {"cores", 0, POPT_ARG_INT, &given.cores, 0, "the job's", "N"},
    {"priority", 0, POPT_ARG_INT, &plan.job.priority, 0, "the job's", "N"},
    {"on-error", 0, POPT_ARG_STRING, &given.on_error, 0, "the job's", "continue|stop|ignore"},
    {"name", 0, POPT_ARG_STRING, &plan.job.name, 0, "the job's", "NAME"},
    {"dir", 0, POPT_ARG_STRING, &plan.job.dir, 0, "the job's", "DIR"},
    {"program", 0, POPT_ARG_STRING, &plan.program[0], 0, "the job's", "PATH"},
    {"unordered", 0, POPT_ARG_NONE, &given.unordered, 0, "the job's"},
    {"no-progress", 0, POPT_ARG_NONE, &given.no_progress, 0, "the job's"},

    {"jobs", 0, POPT_ARG_INT, &plan.jobs, 0, "async: jobs on the one client", "N"},
    {"scenario", 0, POPT_ARG_STRING, &plan.scenario, 0, "async: see async.c", "NAME"},
    {"no-start", 0, POPT_ARG_NONE, &plan.no_start, 0, "async: do not start a cluster"},
    POPT_AUTOHELP POPT_TABLEEND,
};

static inspan_on_error parse_on_error(const char *word)
{
    if (!word || strcmp(word, "continue") == 0)
        return INSPAN_CONTINUE;
    if (strcmp(word, "stop") == 0)
        return INSPAN_STOP;
    require(strcmp(word, "ignore") == 0, "unknown error level '%s'", word);
    return INSPAN_IGNORE;
}

static void fill_job(inspan_job *job)
{
    job->window = given.window;
    job->total = given.total;
    job->timeout_ms = given.timeout_ms;
    job->retries = given.retries;
    job->needs.cores = given.cores;
    job->on_error = parse_on_error(given.on_error);
    job->unordered = given.unordered;
    job->progress = given.no_progress ? INSPAN_PROGRESS_OFF : INSPAN_PROGRESS_AUTO;
    job->program = plan.program[0] ? (const char *const *)plan.program : NULL;
}

const struct plan *plan_parse(int argc, const char **argv)
{
    poptContext context = poptGetContext(NULL, argc, argv, options, 0);
    int status = poptGetNextOpt(context);
    require(status == -1, "%s: %s", poptBadOption(context, 0), poptStrerror(status));
    require(!poptPeekArg(context), "stray argument '%s'", poptPeekArg(context));
    poptFreeContext(context);

    for (char **rule = given.rules; rule && *rule; rule++)
        rules_add(&plan.rules, *rule);
    fill_job(&plan.job);
    return &plan;
}
