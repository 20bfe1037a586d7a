#include "cli/inputs/sweep.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"

#include <stdlib.h>
#include <string.h>

/* Copies up to the first comma that is not escaped, and returns where it stopped. */
static const char *unescape(const char *text, char *value, bool *escaped)
{
    *escaped = false;
    while (*text && *text != ',') {
        if (text[0] == '\\' && (text[1] == ',' || text[1] == ':')) {
            *escaped = true;
            text++;
        }
        *value++ = *text++;
    }
    *value = '\0';
    return text;
}

static int add_part(struct sweep *sweep, const char *value, bool plain, inspan_error *error)
{
    struct steps *range = &sweep->ranges[sweep->texts.count];
    const char *fault = !plain && steps_is_range(value) ? steps_parse(value, range) : NULL;
    if (fault) {
        const int head = (int)strcspn(value, ":");
        return error_set(error, INSPAN_EINVAL,
                         "--sweep %.60s: '%.60s': %s; if it is plain text, write '%.*s\\%.60s'",
                         sweep->name, value, fault, MIN(head, 60), value, value + head);
    }
    cells_add_text(&sweep->texts, value);
    if (__builtin_add_overflow(sweep->total, MAX(range->count, 1), &sweep->total))
        sweep->total = UINT64_MAX;
    return 0;
}

static int add_parts(struct sweep *sweep, const char *text, inspan_error *error)
{
    sweep->ranges = must_alloc(strlen(text) + 1, sizeof *sweep->ranges);
    char *value = must_strdup(text);
    int status;
    do {
        bool escaped;
        text = unescape(text, value, &escaped);
        status = add_part(sweep, value, escaped, error);
    } while (status == 0 && *text++);
    free(value);
    return status;
}

int sweep_init(struct sweep *sweep, const char *text, inspan_error *error)
{
    const size_t length = strcspn(text, "=");
    *sweep = (struct sweep){.name = must(strndup(text, length))};
    if (length == 0 || !text[length] || !text[length + 1])
        return error_set(error, INSPAN_EINVAL,
                         "--sweep '%.60s': expected NAME=A,B,C or NAME=START:END:STEP", text);
    if (strpbrk(sweep->name, "{}") || text[0] == ' ' || text[length - 1] == ' ')
        return error_set(error, INSPAN_EINVAL,
                         "--sweep '%.60s': a name has no braces, and no spaces around it", text);
    return add_parts(sweep, text + length + 1, error);
}

void sweep_fini(struct sweep *sweep)
{
    free(sweep->name);
    cells_fini(&sweep->texts);
    free(sweep->ranges);
}

void sweep_add_value(const struct sweep *sweep, struct cells *values)
{
    const struct steps *range = &sweep->ranges[sweep->part];
    char number[STEPS_TEXT_SIZE];
    if (range->count > 0)
        steps_format(range, sweep->position, number);
    cells_add_text(values, range->count > 0 ? number : cells_at(&sweep->texts, sweep->part));
}

bool sweep_advance(struct sweep *sweep)
{
    if (++sweep->position < sweep->ranges[sweep->part].count)
        return true;
    sweep->position = 0;
    sweep->part = (sweep->part + 1) % sweep->texts.count;
    return sweep->part > 0;
}
