#include "daemon/options.h"

#include "common/allocation.h"
#include "common/text.h"
#include "proto/limits.h"
#include "transport/directory.h"

#include <popt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_SILENCE_MS 100
#define NOT_GIVEN LLONG_MIN

static _Noreturn void refuse(const char *what, const char *why)
{
    char safe[512];
    fprintf(stderr, "inspand: %s: %s\n", text_printable(safe, sizeof safe, what), why);
    exit(2);
}

static enum opencl_devices parse_opencl(const char *word)
{
    static const char *const words[] = {
        [OPENCL_GPU] = "gpu", [OPENCL_ALL] = "all", [OPENCL_NONE] = "none"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!word || strcmp(word, words[i]) == 0)
            return (enum opencl_devices)i;
    refuse(word, "--opencl-devices takes gpu, all or none");
}

/* Keeps `text`. */
static void add_pool(struct options *options, char *text)
{
    char *equals = strrchr(text, '='), *end = NULL;
    const unsigned long count = equals ? strtoul(equals + 1, &end, 10) : 0;
    if (equals == text || count == 0 || count > UINT32_MAX || *end)
        refuse(text, "--resource takes a name and a count, such as licence=5");
    *equals = '\0';
    for (size_t i = 0; i < options->pool_count; i++)
        if (strcmp(options->pools[i].name, text) == 0)
            refuse(text, "this resource is named twice");
    if (options->pool_count == LIMIT_POOLS)
        refuse(text, "there are too many resources");
    options->pools[options->pool_count++] = (struct pool_terms){text, (uint32_t)count};
}

/* Only rank 0 needs the time limit, and thousands of ranks must not all ask the scheduler. */
static bool may_be_first_rank(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *rank = getenv(names[i]);
        if (rank)
            return strcmp(rank, "0") == 0;
    }
    return true;
}

void options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){.silence_ms = DEFAULT_SILENCE_MS, .ends_at = NOT_GIVEN};
    char *directory = NULL, *opencl = NULL;
    int version = 0;
    const struct poptOption table[] = {
        {"dir", 0, POPT_ARG_STRING, &directory, 0, "the cluster directory", "DIR"},
        {"no-workers", 0, POPT_ARG_NONE, &options->no_workers, 0, "rank 0 works no packages"},
        {"opencl-devices", 0, POPT_ARG_STRING, &opencl, 0, "which OpenCL devices count",
         "gpu|all|none"},
        {"listen", 0, POPT_ARG_NONE, &options->listen, 0, "take clients of other hosts, over TLS"},
        {"until-idle", 0, POPT_ARG_NONE, &options->until_idle, 0,
         "end when no client is attached and no job is unfinished"},
        {"take-over", 0, POPT_ARG_NONE, &options->take_over, 0,
         "the last owner of the directory is gone for certain"},
        {"silence-ms", 0, POPT_ARG_INT | POPT_ARGFLAG_SHOW_DEFAULT, &options->silence_ms, 0,
         "give up a worker that is silent for this long", "N"},
        {"resource", 0, POPT_ARG_STRING, NULL, 'r',
         "something that only N packages may use at once", "NAME=N"},
        {"ends-at", 0, POPT_ARG_LONGLONG, &options->ends_at, 0,
         "when the allocation ends, in seconds since 1970; 0 for never (default: as the scheduler "
         "says)",
         "TIME"},
        {"join", 0, POPT_ARG_NONE, &options->join, 0,
         "work for the broker that is up in the directory"},
        {"idle-ms", 0, POPT_ARG_LONGLONG, &options->idle_ms, 0,
         "with --join: leave after this long without work", "N"},
        {"offline", 0, POPT_ARG_NONE, &options->offline, 0,
         "without MPI, answer one client on standard input from the stores"},
        {"version", 0, POPT_ARG_NONE, &version, 0, "print the version"},
        POPT_AUTOHELP POPT_TABLEEND};
    poptContext context = poptGetContext("inspand", argc, (const char **)argv, table, 0);
    int code;
    while ((code = poptGetNextOpt(context)) == 'r')
        add_pool(options, poptGetOptArg(context));
    if (code < -1)
        refuse(poptBadOption(context, POPT_BADOPTION_NOALIAS), poptStrerror(code));
    if (poptPeekArg(context))
        refuse(poptPeekArg(context), "inspand takes only options");
    poptFreeContext(context);
    if (version) {
        puts("inspand " INSPAN_VERSION);
        exit(EXIT_SUCCESS);
    }
    if (options->silence_ms < LEAST_SILENCE_MS)
        refuse("--silence-ms", "it must be at least 100");
    if (options->ends_at == NOT_GIVEN)
        options->ends_at = !options->offline && may_be_first_rank() ? allocation_end() : 0;
    if (options->ends_at < 0 || options->idle_ms < 0)
        refuse("--ends-at, --idle-ms", "they cannot be negative");
    options->opencl = parse_opencl(opencl);
    inspan_error error;
    if (directory_find(directory, options->directory, &error) != 0)
        refuse("--dir", error.message);
    free(directory);
    free(opencl);
}
