#include "cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const missing[] = {"", "NA", "NaN", "-NaN", "N/A", "#N/A", NULL};

bool cell_is_among(const char *cell, const char *const *words)
{
    for (; *words; words++)
        if (strcasecmp(cell, *words) == 0)
            return true;
    return false;
}

static bool has_comma_in_number(const char *cell)
{
    const char *comma = strchr(cell, ',');
    return comma && comma[1] >= '0' && comma[1] <= '9' &&
           cell[strspn(cell, "0123456789+-.,eE")] == '\0';
}

enum cell_kind cell_read(const char *cell, double *value)
{
    char *end;
    const double number = strtod(cell, &end);
    /* strtod also takes hexadecimal, which is no expression level. */
    const bool whole = end != cell && *end == '\0' && !strpbrk(cell, "xX");
    *value = NAN;
    if (whole && isfinite(number)) {
        *value = number;
        return CELL_NUMBER;
    }
    if (whole && isinf(number))
        return CELL_INFINITE;
    if (cell_is_among(cell, missing))
        return CELL_MISSING;
    return has_comma_in_number(cell) ? CELL_COMMA : CELL_TEXT;
}

bool cell_is_numeric(const char *cell)
{
    double value;
    const enum cell_kind kind = cell_read(cell, &value);
    return kind != CELL_MISSING && kind != CELL_TEXT;
}
