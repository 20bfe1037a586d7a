/* Parsing a subcommand's options, and its --help. */
#pragma once

#include "cli/launch/words.h"

#include <popt.h>
#include <stdbool.h>

struct usage {
    const char *synopsis;    /* what follows "Usage: inspan" */
    const char *description; /* with examples; ends in a newline */
    const struct poptOption *options;
    /* If set, it gets the words after "--", ending in NULL. Otherwise they are an error. */
    const char *const **words;
    /* If set, it gets the other words that are no options. Otherwise they are an error. */
    struct words *operands;
};

#define OPTION_TEXT(name, variable, value, help)                                                   \
    {                                                                                              \
        name, 0, POPT_ARG_STRING, variable, 0, help, value                                         \
    }
#define OPTION_FLAG(name, variable, help)                                                          \
    {                                                                                              \
        name, 0, POPT_ARG_NONE, variable, 0, help, NULL                                            \
    }
/* Repeatable; `variable` is a char ***, whose list ends in NULL or is NULL. */
#define OPTION_LIST(name, variable, value, help)                                                   \
    {                                                                                              \
        name, 0, POPT_ARG_ARGV, variable, 0, help, value                                           \
    }
#define OPTION_GROUP(title, table)                                                                 \
    {                                                                                              \
        NULL, 0, POPT_ARG_INCLUDE_TABLE, (void *)(table), 0, title, NULL                           \
    }
#define OPTION_LOCAL(variable)                                                                     \
    OPTION_FLAG("local", variable, "compute here, though this host has a scheduler")
#define OPTION_NO_PROGRESS(variable) OPTION_FLAG("no-progress", variable, "draw no progress bar")
#define OPTION_DIR(variable) OPTION_TEXT("dir", variable, "DIR", "the cluster directory")
#define OPTION_JSON(variable) OPTION_FLAG("json", variable, "print JSON")

/* Returns whether the command should go on. If not, help or an error has been printed, and `status`
 * is the exit status. Either way the caller ends with options_free. */
bool options_parse(const struct usage *usage, int argc, const char **argv, int *status);

/* Frees the options' values and the operands. */
void options_free(const struct usage *usage);

/* Of a list that ends in NULL, or is NULL. */
size_t options_count(char *const *list);
