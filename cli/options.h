/* Parsing a subcommand's options, and its --help. */
#pragma once

#include <popt.h>
#include <stdbool.h>

struct usage {
    const char *synopsis;    /* what follows "Usage: inspan" */
    const char *description; /* with examples; ends in a newline */
    const struct poptOption *options;
    /* If set, it gets the words after "--", ending in NULL. Otherwise they are an error. */
    const char *const **words;
};

#define OPTION_TEXT(name, variable, value, help)                                                   \
    {                                                                                              \
        name, 0, POPT_ARG_STRING, variable, 0, help, value                                         \
    }
#define OPTION_FLAG(name, variable, help)                                                          \
    {                                                                                              \
        name, 0, POPT_ARG_NONE, variable, 0, help, NULL                                            \
    }
#define OPTION_DIR(variable) OPTION_TEXT("dir", variable, "DIR", "the cluster directory")
#define OPTION_JSON(variable) OPTION_FLAG("json", variable, "print JSON")

/* Returns whether the command should go on. If not, help or an error has been printed, and `status`
 * is the exit status. Either way the caller ends with options_free. */
bool options_parse(const struct usage *usage, int argc, const char **argv, int *status);

/* Frees the values of the text options. */
void options_free(const struct usage *usage);
