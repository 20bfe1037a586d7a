/* inspan down: stops a cluster. */
#include "cli/commands.h"
#include "cli/launch/stop.h"
#include "cli/options.h"
#include "cli/output.h"
#include "transport/directory.h"

static int down(const char *given_directory, bool drain)
{
    char directory[PATH_MAX];
    inspan_error error;
    if (directory_find(given_directory, directory, &error) ||
        stop_cluster(directory, drain, &error))
        return output_failure(&error);
    return 0;
}

int down_main(int argc, const char **argv)
{
    char *directory = NULL;
    int drain = 0, status;
    const struct poptOption options[] = {
        OPTION_DIR(&directory),
        OPTION_FLAG("drain", &drain, "first let running packages finish"),
        POPT_TABLEEND,
    };
    const struct usage usage = {
        .synopsis = "down [OPTION...]",
        .description = "Stops a cluster, also one that does not answer, and returns when its\n"
                       "processes are gone.\n\n"
                       "Example:\n"
                       "  inspan down --drain\n",
        .options = options,
    };
    if (options_parse(&usage, argc, argv, &status))
        status = down(directory, drain);
    options_free(&usage);
    return status;
}
