#include "cli/options.h"

#include "cli/output.h"
#include "common/alloc.h"
#include "common/error.h"

#include <stdlib.h>
#include <string.h>

static int count_own_words(const struct usage *usage, int argc, const char **argv)
{
    if (!usage->words)
        return argc;
    int count = 0;
    while (count < argc && strcmp(argv[count], "--") != 0)
        count++;
    *usage->words = argv + count + (count < argc);
    return count;
}

static int read_options(poptContext context, const struct usage *usage, const char *command,
                        inspan_error *error)
{
    const int failure = poptGetNextOpt(context);
    if (failure < -1)
        return error_set(error, INSPAN_EINVAL, "%s: %s; see `inspan %s --help`",
                         poptBadOption(context, 0), poptStrerror(failure), command);
    while (usage->operands && poptPeekArg(context))
        words_add(usage->operands, poptGetArg(context));
    if (poptPeekArg(context))
        return error_set(error, INSPAN_EINVAL, "unexpected argument '%s'; see `inspan %s --help`",
                         poptPeekArg(context), command);
    return 0;
}

static void print_help(const struct usage *usage, const struct poptOption *options)
{
    poptContext context = must(poptGetContext(NULL, 1, (const char *[]){"inspan"}, options, 0));
    poptSetOtherOptionHelp(context, usage->synopsis);
    poptPrintHelp(context, stdout, 0);
    poptFreeContext(context);
    printf("\n%s", usage->description);
}

bool options_parse(const struct usage *usage, int argc, const char **argv, int *status)
{
    int help = 0;
    const struct poptOption options[] = {
        OPTION_GROUP(NULL, usage->options),
        {"help", 'h', POPT_ARG_NONE, &help, 0, "show this help"},
        POPT_TABLEEND,
    };
    poptContext context = must(poptGetContext("inspan", count_own_words(usage, argc, argv), argv,
                                              options, POPT_CONTEXT_NO_EXEC));
    inspan_error error;
    *status = read_options(context, usage, argv[0], &error) ? output_failure(&error) : 0;
    if (*status == 0 && help)
        print_help(usage, options);
    poptFreeContext(context);
    return *status == 0 && !help;
}

size_t options_count(char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static void free_list(char ***list)
{
    words_fini(&(struct words){*list, options_count(*list)});
    *list = NULL;
}

static void free_values(const struct poptOption *option)
{
    for (; option->arg; option++)
        if (option->argInfo == POPT_ARG_STRING)
            free(*(char **)option->arg);
        else if (option->argInfo == POPT_ARG_ARGV)
            free_list(option->arg);
        else if (option->argInfo == POPT_ARG_INCLUDE_TABLE)
            free_values(option->arg);
}

void options_free(const struct usage *usage)
{
    free_values(usage->options);
    if (usage->operands)
        words_fini(usage->operands);
}
