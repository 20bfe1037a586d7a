#include "cli/jobs/request.h"

#include "cli/output.h"
#include "common/error.h"

#include <string.h>

static int refuse(inspan_error *error, const char *why)
{
    return error_set(error, INSPAN_EINVAL, "%s", why);
}

/* Read as lists, since a second value would otherwise drop the first one's inputs without a word.
 */
struct sources {
    char **lines, **array, **table, **commands, **after_each;
};

static int take_one(const char *option, char **list, char **value, inspan_error *error)
{
    if (options_count(list) > 1)
        return error_set(error, INSPAN_EINVAL,
                         "%s can be given only once; --sweep makes combinations", option);
    *value = list ? list[0] : NULL;
    return 0;
}

static bool take_sources(const struct sources *sources, struct request *request,
                         inspan_error *error)
{
    return !take_one("--lines", sources->lines, &request->lines, error) &&
           !take_one("--array", sources->array, &request->array, error) &&
           !take_one("--table", sources->table, &request->table, error) &&
           !take_one("--commands", sources->commands, &request->commands, error) &&
           !take_one("--after-each", sources->after_each, &request->after_each, error);
}

static bool has_source(const struct request *request)
{
    return request->lines || request->commands || request->array || request->table ||
           request->sweeps;
}

static bool has_parallel_source(const struct request *request)
{
    for (const char *const *word = request->words; *word; word++)
        if (strcmp(*word, ":::") == 0 || strcmp(*word, "::::") == 0)
            return true;
    return false;
}

static int check(const struct request *request, const struct words *strays, inspan_error *error)
{
    if (strays->count)
        return error_set(error, INSPAN_EINVAL,
                         "unexpected argument '%s'; the command goes after --", strays->items[0]);
    if (request->name && (!job_name_valid(request->name) || strcmp(request->name, "last") == 0))
        return error_set(error, INSPAN_EINVAL,
                         "--name becomes a folder's name: it takes 1 to %d bytes without '/', and "
                         "not 'last'",
                         LIMIT_NAME_BYTES);
    if (request->update && !request->name)
        return refuse(error, "--update needs the --name of the job to update");
    if (request->only && (request->name || request->after_each))
        return refuse(error, "--only is for attached jobs; `inspan retry` runs the failed packages "
                             "of a kept one");
    if (!has_source(request) && !request->after_each && has_parallel_source(request) &&
        !strstr(request->words[0], "parallel"))
        return refuse(error,
                      "inspan has no ::: or ::::; write --sweep x=a,b,c with {x}, or --lines "
                      "FILE, or pipe the values in: printf '%s\\n' * | inspan run -- gzip {}");
    if (request->after_each && (has_source(request) || request->group))
        return refuse(error,
                      "--after-each takes the inputs of that job, so no others can be given");
    if (request->follow && (request->unordered || request->json))
        return refuse(error, "--follow prints unfinished packages, so it goes with neither "
                             "--unordered nor --json");
    return 0;
}

static int parse_and_run(const struct requester *requester, struct request *request,
                         const struct sources *sources, const struct poptOption *options, int argc,
                         const char **argv)
{
    struct words strays = {0};
    const struct usage usage = {requester->synopsis, requester->description, options,
                                &request->words, &strays};
    inspan_error error;
    int status;
    if (options_parse(&usage, argc, argv, &status))
        status = !take_sources(sources, request, &error) || check(request, &strays, &error)
                     ? output_failure(&error)
                     : session_run(requester->body, request);
    options_free(&usage);
    return status;
}

int request_main(const struct requester *requester, int argc, const char **argv)
{
    struct request r = {0};
    struct sources s = {0};
    const struct poptOption inputs[] = {
        OPTION_LIST("lines", &s.lines, "FILE", "a package for each line; - is standard input"),
        OPTION_LIST("array", &s.array, "RANGES", "for each number, as in 1-100:2,200"),
        OPTION_LIST("table", &s.table, "FILE", "for each row of CSV, TSV or JSON Lines"),
        OPTION_LIST("sweep", &r.sweeps, "NAME=VALUES", "for each of a,b,c or 0:1:0.25; repeatable"),
        OPTION_LIST("commands", &s.commands, "FILE", "for each line, itself a shell command"),
        OPTION_LIST("after-each", &s.after_each, "JOB",
                    "for each input of that job, once it has succeeded"),
        {"null", '0', POPT_ARG_NONE, &r.null_separated, 0, "lines end in NUL"},
        {"max-args", 'n', POPT_ARG_STRING, &r.group, 0, "pass N lines or numbers at once", "N"},
        POPT_TABLEEND,
    };
    const struct poptOption command[] = {
        OPTION_FLAG("shell", &r.shell, "the command is a script for /bin/sh"),
        OPTION_TEXT("seed", &r.seed, "N", "what {seed} is drawn from (default: 0)"),
        OPTION_TEXT("workdir", &r.workdir, "PATTERN", "run each package there; made if missing"),
        OPTION_TEXT("output", &r.output, "PATTERN", "workers write standard output to these files"),
        OPTION_FLAG("dry-run", &r.dry_run, "print the commands, and run nothing"),
        OPTION_JSON(&r.json),
        POPT_TABLEEND,
    };
    const struct poptOption printing[] = {
        OPTION_FLAG("unordered", &r.unordered, "print packages as they finish"),
        OPTION_FLAG("follow", &r.follow, "print output as it is written, also to a pipe"),
        OPTION_NO_PROGRESS(&r.no_progress),
        OPTION_TEXT("only", &r.only, "INDICES", "run just these packages, as in 3,7,9-12"),
        POPT_TABLEEND,
    };
    const struct poptOption keeping[] = {
        OPTION_TEXT("name", &r.name, "NAME", "keep the job in NAME.inspan/, or resume it"),
        OPTION_FLAG("update", &r.update, "run the inputs that are new or changed"),
        OPTION_LIST("depends", &r.depends, "PATTERN", "a file that results depend on; repeatable"),
        OPTION_FLAG("ignore-files", &r.ignore_files, "keep results though their files changed"),
        POPT_TABLEEND,
    };
    const struct poptOption terms[] = {
        OPTION_TERMS(&r.terms),
        {"jobs", 'j', POPT_ARG_STRING, &r.terms.per_node, 0,
         "exactly N at once on a node, unpinned", "N"},
        OPTION_LIST("uses", &r.terms.uses, "RESOURCE",
                    "each package holds one of these; repeatable"),
        OPTION_TEXT("on-error", &r.terms.on_error, "WHAT", "continue (default), stop or ignore"),
        OPTION_LIST("after", &r.after, "JOB", "start when that job has succeeded; repeatable"),
        OPTION_TEXT("time", &r.terms.time, "DURATION", "how long a package is expected to take"),
        OPTION_TEXT("warn", &r.terms.warn, "SIGNAL@DURATION",
                    "signal packages before an allocation's time is up"),
        POPT_TABLEEND,
    };
    const struct poptOption cluster[] = {
        OPTION_WHEREABOUTS(&r.where),
        OPTION_LOCAL(&r.local),
        POPT_TABLEEND,
    };
    const struct poptOption options[] = {
        OPTION_GROUP("Inputs:", inputs),
        OPTION_GROUP("The command:", command),
        OPTION_GROUP("Named jobs:", keeping),
        OPTION_GROUP("Needs and order:", terms),
        OPTION_GROUP("The cluster:", cluster),
        requester->prints ? (struct poptOption)OPTION_GROUP("Printing:", printing)
                          : (struct poptOption)POPT_TABLEEND,
        POPT_TABLEEND,
    };
    return parse_and_run(requester, &r, &s, options, argc, argv);
}
