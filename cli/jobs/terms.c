#include "cli/jobs/terms.h"

#include "cli/units.h"
#include "common/alloc.h"
#include "common/error.h"

#include <inspan.h>

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MOST_AT_ONCE 1000000

static int read_number(const char *option, const char *text, uint32_t least, uint32_t *number,
                       inspan_error *error)
{
    long long value = *number;
    const int code =
        text ? units_parse_integer(option, text, least, MOST_AT_ONCE, &value, error) : 0;
    *number = (uint32_t)value;
    return code;
}

static int read_duration(const char *option, const char *text, uint64_t *ms, inspan_error *error)
{
    return text ? units_parse_duration(option, text, ms, error) : 0;
}

static int read_gpus(const char *text, Wire__Needs *needs, inspan_error *error)
{
    char *end;
    const double gpus = strtod(text, &end);
    const bool whole = gpus >= 0 && gpus <= MILLI && gpus == floor(gpus);
    if (end == text || *end || !(whole || (gpus >= 1.0 / MILLI && gpus < 1)))
        return error_set(error, INSPAN_EINVAL,
                         "--gpus takes a whole number, or a fraction from 0.001 to 1, not '%s'",
                         text);
    needs->milli_gpus = (uint32_t)(gpus * MILLI + 1e-6);
    return 0;
}

static int read_need(const char *name, const char *text, Wire__Needs *needs, inspan_error *error)
{
    if (!text)
        return 0;
    if (strcmp(name, "cpus") == 0)
        return read_number("--cpus", text, 1, &needs->cores, error);
    if (strcmp(name, "gpus") == 0)
        return read_gpus(text, needs, error);
    if (strcmp(name, "mem") == 0)
        return units_parse_size("--mem", text, &needs->memory, error);
    if (strcmp(name, "within") != 0)
        return error_set(error, INSPAN_EINVAL, "--needs knows cpus, gpus, mem and within, not '%s'",
                         name);
    if ((needs->within = level_parse(text)) == LEVEL_COUNT)
        return error_set(error, INSPAN_EINVAL, "--within takes " LEVEL_NAMES ", not '%s'", text);
    return 0;
}

static int read_alternative(const char *text, Wire__Needs *needs, inspan_error *error)
{
    char *copy = must_strdup(text);
    int code = 0;
    for (char *rest = copy; rest && !code;) {
        char *value = strsep(&rest, ",");
        const char *name = strsep(&value, "=");
        code = value ? read_need(name, value, needs, error)
                     : error_set(error, INSPAN_EINVAL,
                                 "--needs takes such as cpus=8 or gpus=1,mem=4G, not '%s'", text);
    }
    free(copy);
    return code;
}

static int read_needs(const struct terms_options *options, const Wire__Job *old,
                      struct terms *terms, inspan_error *error)
{
    const size_t given = options_count(options->needs);
    const bool inherits = old && !given;
    const size_t count = inherits ? old->n_variants : MAX(given, 1);
    if (count > LIMIT_VARIANTS)
        return error_set(error, INSPAN_EINVAL, "--needs can be given %d times", LIMIT_VARIANTS);
    for (size_t i = 0; i < count; i++) {
        Wire__Needs *needs = terms->variants[i] = &terms->needs[i];
        *needs =
            inherits ? *old->variants[i] : *MESSAGE(Needs, needs, .cores = 1, .within = LEVEL_NODE);
        if (read_need("cpus", options->cpus, needs, error) ||
            read_need("gpus", options->gpus, needs, error) ||
            read_need("mem", options->mem, needs, error) ||
            read_need("within", options->within, needs, error) ||
            (given && read_alternative(options->needs[i], needs, error)))
            return INSPAN_EINVAL;
    }
    terms->spec.variants = terms->variants;
    terms->spec.n_variants = count;
    return 0;
}

static int read_on_error(const char *text, Wire__Job *spec, inspan_error *error)
{
    static const char *const words[] = {
        [INSPAN_CONTINUE] = "continue", [INSPAN_STOP] = "stop", [INSPAN_IGNORE] = "ignore"};
    for (; spec->on_error < COUNT_OF(words); spec->on_error++)
        if (!text || strcmp(text, words[spec->on_error]) == 0)
            return 0;
    return error_set(error, INSPAN_EINVAL, "--on-error takes continue, stop or ignore, not '%s'",
                     text);
}

/* 0 if it is none that a program can catch. */
static uint32_t signal_named(const char *name)
{
    static const char *const names[] = {
        [SIGHUP] = "HUP",   [SIGINT] = "INT",   [SIGQUIT] = "QUIT",
        [SIGUSR1] = "USR1", [SIGUSR2] = "USR2", [SIGALRM] = "ALRM",
        [SIGTERM] = "TERM", [SIGURG] = "URG",   [SIGXCPU] = "XCPU",
    };
    long long number = 0;
    units_parse_integer("", name, 1, NSIG - 1, &number, NULL);
    name += strncasecmp(name, "SIG", 3) == 0 ? 3 : 0;
    for (uint32_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && (i == number || strcasecmp(name, names[i]) == 0))
            return i;
    return 0;
}

static int read_warning(const char *text, Wire__Job *spec, inspan_error *error)
{
    if (!text)
        return 0;
    const char *at = strchrnul(text, '@');
    char *name = must(strndup(text, (size_t)(at - text)));
    spec->warn_signal = signal_named(name);
    free(name);
    if (!*at || !spec->warn_signal)
        return error_set(error, INSPAN_EINVAL,
                         "--warn takes a signal (USR1, USR2, TERM, INT, HUP, QUIT, ALRM, URG or "
                         "XCPU) and a duration, such as USR1@5m, not '%s'",
                         text);
    return read_duration("--warn", at + 1, &spec->warn_ms, error);
}

static int read_uses(char **uses, Wire__Job *spec, inspan_error *error)
{
    spec->uses = uses;
    spec->n_uses = options_count(uses);
    if (spec->n_uses > LIMIT_USES)
        return error_set(error, INSPAN_EINVAL, "--uses can be given %d times", LIMIT_USES);
    return 0;
}

int terms_parse(const struct terms_options *options, const Wire__Job *old, struct terms *terms,
                inspan_error *error)
{
    Wire__Job *spec = &terms->spec;
    *spec = *MESSAGE(Job, job);
    long long priority = 0;
    if (read_needs(options, old, terms, error) || read_on_error(options->on_error, spec, error) ||
        read_warning(options->warn, spec, error) || read_uses(options->uses, spec, error) ||
        read_number("--retries", options->retries, 0, &spec->retries, error) ||
        read_number("--limit", options->limit, 1, &spec->limit, error) ||
        read_number("-j", options->per_node, 1, &spec->per_node, error) ||
        read_duration("--timeout", options->timeout, &spec->timeout_ms, error) ||
        read_duration("--time", options->time, &spec->expected_ms, error) ||
        (options->priority && units_parse_integer("--priority", options->priority, INT32_MIN,
                                                  INT32_MAX, &priority, error)))
        return INSPAN_EINVAL;
    spec->priority = (int32_t)priority;
    return 0;
}
