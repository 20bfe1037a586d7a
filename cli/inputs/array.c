/* --array: numbers and ranges, parsed one at a time as they are reached. */
#include "cli/inputs/source.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DIGITS 19 /* which always fit 64 bits */

struct span {
    uint64_t next, step, count;
    int width;
};

struct array {
    struct source source;
    const char *rest; /* NULL after the last span */
    struct span span;
};

static const char syntax[] = "expected numbers and ranges FIRST-LAST[:STEP], as in 1-100:2,200";

/* These return NULL, or what is wrong. */
static const char *parse_number(const char **text, uint64_t *number, int *width)
{
    const size_t digits = strspn(*text, "0123456789");
    if (digits == 0)
        return syntax;
    if (digits > MAX_DIGITS)
        return "a number may have at most 19 digits";
    if (width && **text == '0')
        *width = MAX(*width, (int)digits);
    *number = strtoull(*text, NULL, 10);
    *text += digits;
    return NULL;
}

static bool skip(const char **text, char mark)
{
    const bool found = **text == mark;
    *text += found;
    return found;
}

static const char *parse_span(const char **text, struct span *span)
{
    *span = (struct span){.step = 1};
    *text += strspn(*text, " ");
    const char *fault = parse_number(text, &span->next, &span->width);
    uint64_t last = span->next;
    if (!fault && skip(text, '-')) {
        fault = parse_number(text, &last, &span->width);
        if (!fault && skip(text, ':'))
            fault = parse_number(text, &span->step, NULL);
    }
    if (fault)
        return fault;
    if (last < span->next)
        return "a range must not count down; --sweep n=10:1:-1 does";
    if (span->step == 0)
        return "the step must not be 0";
    span->count = (last - span->next) / span->step + 1;
    *text += strspn(*text, " ");
    if (**text == '%')
        return "write --limit N to run at most N at once";
    if (**text == '\0')
        *text = NULL;
    return !*text || skip(text, ',') ? NULL : syntax;
}

static int array_next(struct source *source, struct cells *values, inspan_error *error)
{
    struct array *array = (struct array *)source;
    struct span *span = &array->span;
    if (span->count == 0 && !array->rest)
        return INPUTS_END;
    if (span->count == 0)
        parse_span(&array->rest, span);
    char text[MAX_DIGITS + 2];
    snprintf(text, sizeof text, "%0*" PRIu64, span->width, span->next);
    cells_add_text(values, text);
    span->next += span->step;
    span->count--;
    return INPUTS_READY;
}

static void array_destroy(struct source *source)
{
    free(source);
}

int array_create(const char *text, struct source **source, uint64_t *total, inspan_error *error)
{
    uint64_t sum = 0;
    for (const char *rest = text; rest;) {
        const char *start = rest;
        struct span span;
        const char *fault = parse_span(&rest, &span);
        if (fault)
            return error_set(error, INSPAN_EINVAL, "--array: '%.*s': %s",
                             (int)MIN(strcspn(start, ","), 60), start, fault);
        if (__builtin_add_overflow(sum, span.count, &sum))
            sum = UINT64_MAX;
    }
    struct array *array = must_alloc(1, sizeof *array);
    *array = (struct array){{.next = array_next, .destroy = array_destroy}, .rest = text};
    *source = &array->source;
    *total = sum;
    return 0;
}
