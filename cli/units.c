#include "cli/units.h"

#include "common/error.h"
#include "common/util.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LARGEST_BYTES 0x1p60
#define LONGEST_MS (3650 * 86400e3)

static const struct {
    const char *name;
    double ms;
} time_units[] = {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};

/* Adds the number and unit at `text` to `ms`. Returns what follows them, or NULL. */
static const char *add_term(const char *text, double *ms)
{
    char *unit;
    const double number = strtod(text, &unit);
    if (unit == text || unit != text + strspn(text, DIGITS "."))
        return NULL;
    const size_t length = strcspn(unit, DIGITS);
    for (size_t i = 0; i < COUNT_OF(time_units); i++)
        if (strlen(time_units[i].name) == length && !strncmp(unit, time_units[i].name, length)) {
            *ms += number * time_units[i].ms;
            return unit + length;
        }
    return NULL;
}

int units_parse_duration(const char *option, const char *text, uint64_t *ms, inspan_error *error)
{
    double total = 0;
    const char *rest = text;
    do
        rest = add_term(rest, &total);
    while (rest && *rest);
    if (!rest)
        return error_set(error, INSPAN_EINVAL,
                         "%s takes a duration with a unit (ms, s, m, h or d), such as 30s or "
                         "1h30m, not '%s'",
                         option, text);
    if (total > LONGEST_MS)
        return error_set(error, INSPAN_EINVAL, "%s %s is longer than ten years", option, text);
    /* Zero often means "no limit", which a tiny duration must not become. */
    *ms = total > 0 && total < 1 ? 1 : (uint64_t)llround(total);
    return 0;
}

int units_parse_integer(const char *option, const char *text, long long least, long long most,
                        long long *number, inspan_error *error)
{
    const char *digits = text + (*text == '-');
    errno = 0;
    const long long value = strtoll(text, NULL, 10);
    if (!*digits || digits[strspn(digits, DIGITS)] || errno || value < least || value > most)
        return error_set(error, INSPAN_EINVAL, "%s takes a number from %lld to %lld, not '%s'",
                         option, least, most, text);
    *number = value;
    return 0;
}

int units_parse_count(const char *option, const char *text, unsigned most, unsigned *count,
                      inspan_error *error)
{
    long long number = 0;
    const int code = units_parse_integer(option, text, 1, most, &number, error);
    if (!code)
        *count = (unsigned)number;
    return code;
}

int units_parse_size(const char *option, const char *text, uint64_t *bytes, inspan_error *error)
{
    static const char letters[] = "BKMGT";
    char *unit;
    const double number = strtod(text, &unit);
    const char *letter = *unit ? strchr(letters, toupper((unsigned char)*unit)) : NULL;
    const double size = letter ? ldexp(number, 10 * (int)(letter - letters)) : 0;
    if (unit != text + strspn(text, DIGITS ".") || size < 1 || size > LARGEST_BYTES ||
        (unit[1] && (letter == letters ||
                     (strcasecmp(unit + 1, "B") != 0 && strcasecmp(unit + 1, "iB") != 0))))
        return error_set(error, INSPAN_EINVAL,
                         "%s takes a size with a unit (K, M, G or T), such as 512M or 4G, not '%s'",
                         option, text);
    *bytes = (uint64_t)size;
    return 0;
}

struct quantity units_duration(double seconds)
{
    struct quantity out;
    const unsigned whole = (unsigned)fmin(fmax(seconds, 0), LONGEST_MS / 1e3);
    if (whole >= 86400)
        snprintf(out.text, sizeof out.text, "%ud%uh", whole / 86400, whole / 3600 % 24);
    else if (whole >= 3600)
        snprintf(out.text, sizeof out.text, "%uh%um", whole / 3600, whole / 60 % 60);
    else if (whole >= 60)
        snprintf(out.text, sizeof out.text, "%um%us", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%.2gs", round(seconds * 10) / 10);
    return out;
}

static struct quantity scaled(double value, double step, const char *const names[5])
{
    int at = 0;
    for (; at < 4 && value >= step; at++)
        value /= step;
    struct quantity out;
    snprintf(out.text, sizeof out.text, "%.*f%s", value > 0 && value < 9.95, value, names[at]);
    return out;
}

struct quantity units_size(double bytes)
{
    return scaled(bytes, 1024, (const char *[]){" B", " KiB", " MiB", " GiB", " TiB"});
}

struct quantity units_rate(double per_second)
{
    return scaled(per_second, 1000, (const char *[]){"/s", "k/s", "M/s", "G/s", "T/s"});
}

struct quantity units_count(long long count, const char *noun)
{
    struct quantity out;
    snprintf(out.text, sizeof out.text, "%lld %s%s", count, noun, count == 1 ? "" : "s");
    return out;
}
