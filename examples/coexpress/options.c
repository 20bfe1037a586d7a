#include "options.h"

#include "die.h"

#include <popt.h>
#include <string.h>

enum option {
    METHOD = 1,
    THRESHOLD,
    MIN_SAMPLES,
    DROP_OUTLIERS,
    CLUSTERS,
    DEVICES,
    NAME,
};

static const struct poptOption table[] = {
    {"method", 0, POPT_ARG_STRING, NULL, METHOD, "the correlation (default: pearson)",
     "pearson|spearman"},
    {"threshold", 0, POPT_ARG_STRING, NULL, THRESHOLD, "the least |r| of an edge (default: 0.5)",
     "R"},
    {"min-samples", 0, POPT_ARG_STRING, NULL, MIN_SAMPLES,
     "the fewest samples of an edge (default: 30)", "N"},
    {"drop-outliers", 0, POPT_ARG_NONE, NULL, DROP_OUTLIERS,
     "drop samples 1.5 interquartile ranges outside either gene's quartiles", NULL},
    {"clusters", 0, POPT_ARG_NONE, NULL, CLUSTERS,
     "fit Gaussian mixtures to each pair, and correlate each cluster", NULL},
    {"devices", 0, POPT_ARG_STRING, NULL, DEVICES, "the lanes to use (default: auto, which is all)",
     "auto|cpu|gpu"},
    {"name", 0, POPT_ARG_STRING, NULL, NAME,
     "keep the job in NAME.inspan/, so that running it again resumes it", "NAME"},
    POPT_AUTOHELP POPT_TABLEEND,
};

static bool parse_spearman(const char *text)
{
    if (strcmp(text, "spearman") == 0)
        return true;
    if (strcmp(text, "pearson") != 0)
        errx(EXIT_USAGE, "--method is pearson or spearman, not '%s'", text);
    return false;
}

static enum devices parse_devices(const char *text)
{
    static const char *const names[] = {"auto", "cpu", "gpu"};
    for (enum devices devices = DEVICES_AUTO; devices <= DEVICES_GPU; devices++)
        if (strcmp(text, names[devices]) == 0)
            return devices;
    errx(EXIT_USAGE, "--devices is auto, cpu or gpu, not '%s'", text);
}

static double parse_threshold(const char *text)
{
    char *end;
    const double threshold = strtod(text, &end);
    if (end == text || *end || !(threshold >= 0 && threshold <= 1))
        errx(EXIT_USAGE, "--threshold is a number from 0 to 1, not '%s'", text);
    return threshold;
}

static uint32_t parse_min_samples(const char *text)
{
    char *end;
    const long long count = strtoll(text, &end, 10);
    if (*end || count < 1 || count > UINT32_MAX)
        errx(EXIT_USAGE, "--min-samples is a whole number from 1 up, not '%s'", text);
    return (uint32_t)count;
}

static void apply(struct options *options, enum option option, const char *text)
{
    switch (option) {
    case METHOD:
        options->settings.spearman = parse_spearman(text);
        break;
    case THRESHOLD:
        options->settings.threshold = parse_threshold(text);
        break;
    case MIN_SAMPLES:
        options->settings.min_samples = parse_min_samples(text);
        break;
    case DROP_OUTLIERS:
        options->settings.drop_outliers = true;
        break;
    case CLUSTERS:
        options->settings.clusters = true;
        break;
    case DEVICES:
        options->devices = parse_devices(text);
        break;
    case NAME:
        free(options->name);
        options->name = or_die(strdup(text));
        break;
    }
}

struct options options_parse(int argc, const char **argv)
{
    struct options options = {.settings = {.threshold = 0.5, .min_samples = 30}};
    poptContext context = or_die(poptGetContext("coexpress", argc, argv, table, 0));
    poptSetOtherOptionHelp(context, "MATRIX [OPTION...] > edges.tsv");
    int option;
    while ((option = poptGetNextOpt(context)) > 0) {
        char *text = poptGetOptArg(context);
        apply(&options, (enum option)option, text);
        free(text);
    }
    if (option < -1)
        errx(EXIT_USAGE, "%s: %s; see --help", poptBadOption(context, 0), poptStrerror(option));
    const char *matrix = poptGetArg(context);
    if (!matrix || poptPeekArg(context))
        errx(EXIT_USAGE, "name one matrix, or - for standard input; see --help");
    options.matrix = or_die(strdup(matrix));
    poptFreeContext(context);
    return options;
}

void options_fini(struct options *options)
{
    free(options->matrix);
    free(options->name);
}
