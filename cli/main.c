/* inspan: chooses the subcommand. */
#include "cli/commands.h"
#include "cli/output.h"
#include "common/error.h"
#include "common/util.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command {
    const char *name;
    int (*main)(int argc, const char **argv);
    const char *summary;
} commands[] = {
    {"run", run_main, "run a command for each input, and print the outputs"},
    {"submit", submit_main, "the same as a kept job, without waiting"},
    {"wait", wait_main, "wait for jobs to end"},
    {"output", output_main, "print a kept job's output"},
    {"cancel", cancel_main, "stop jobs"},
    {"retry", retry_main, "run a kept job's failed packages again"},
    {"forget", forget_main, "remove kept jobs"},
    {"up", up_main, "start a cluster"},
    {"down", down_main, "stop a cluster"},
    {"join", join_main, "add this allocation to a cluster that is up"},
    {"scale", scale_main, "ask a batch scheduler for allocations as the backlog needs"},
    {"status", status_main, "show a cluster and its jobs, or one job"},
    {"workers", workers_main, "show what each worker has, and its load"},
    {"topo", topo_main, "show which cores are close to one another"},
};

static void print_help(FILE *out)
{
    fputs("Usage: inspan COMMAND [OPTION...]\n"
          "Runs streams of work on the cores and devices of a machine or a cluster.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`inspan COMMAND --help` has options and examples; `inspan --version`, the version.\n",
          out);
}

static int run_command(int argc, const char **argv)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[0], commands[i].name) == 0)
            return commands[i].main(argc, argv);
    inspan_error error;
    error_set(&error, INSPAN_EINVAL, "unknown command '%s'; `inspan --help` lists them", argv[0]);
    return output_failure(&error);
}

static int dispatch(int argc, const char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("inspan " INSPAN_VERSION);
        return 0;
    }
    if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0 &&
        strcmp(argv[1], "help") != 0)
        return run_command(argc - 1, argv + 1);
    if (argc > 2)
        return run_command(2, (const char *[]){argv[2], "--help", NULL});
    print_help(stdout);
    return 0;
}

/* A file or socket that got one of these numbers would be written to by mistake. */
static void fill_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

int main(int argc, const char **argv)
{
    fill_standard_descriptors();
    const int status = dispatch(argc, argv);
    if ((fflush(stdout) == 0 && !ferror(stdout)) || status != 0)
        return status;
    inspan_error error;
    error_system(&error, "cannot write the output");
    return output_failure(&error);
}
