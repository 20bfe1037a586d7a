#include "cli/jobs/selection.h"

#include "cli/jobs/spool.h"
#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_SPANS_IN_WORD 20

/* Returns what follows the number, or NULL. */
static const char *read_index(const char *text, uint64_t *index)
{
    char *end;
    *index = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && *index < INT64_MAX ? end : NULL;
}

static bool read_span(const char *text, struct span *span)
{
    const char *rest = read_index(text, &span->first);
    uint64_t last = span->first;
    if (rest && *rest == '-' && !*++rest)
        last = UINT64_MAX - 1;
    else if (rest && rest[-1] == '-')
        rest = read_index(rest, &last);
    span->end = last + 1;
    return rest && !*rest && !span_empty(*span);
}

static bool read_list(FILE *file, struct spans *spans)
{
    char word[48];
    struct span span;
    while (fscanf(file, " %47[^, \t\r\n]%*[,]", word) == 1) {
        if (!read_span(word, &span))
            return false;
        spans_add(spans, span);
    }
    return feof(file) && spans->count > 0;
}

int selection_parse(const char *text, struct spans *spans, inspan_error *error)
{
    FILE *file = *text == '@' ? fopen(text + 1, "re") : fmemopen((void *)text, strlen(text), "r");
    if (!file && *text == '@')
        return error_set(error, INSPAN_EINVAL, "cannot read %s, for --only: %m", text + 1);
    const bool valid = file && read_list(file, spans);
    if (file)
        fclose(file);
    if (valid)
        return 0;
    return error_set(error, INSPAN_EINVAL,
                     "--only takes indices from 0, such as 3,7,9-12,40- or @FILE, not '%s'", text);
}

int selection_check(const struct spans *spans, uint64_t count, inspan_error *error)
{
    for (size_t i = 0; i < spans->count; i++)
        if (spans->items[i].first >= count && spans->items[i].end != UINT64_MAX)
            return error_set(error, INSPAN_EINVAL,
                             "--only names package %" PRIu64 ", but there are %" PRIu64
                             "; it takes their places, counted from 0, and not their values",
                             spans->items[i].first, count);
    return 0;
}

static void write_list(FILE *file, const struct spans *spans)
{
    for (size_t i = 0; i < spans->count; i++) {
        const struct span span = spans->items[i];
        fprintf(file, "%s%" PRIu64, i ? "," : "", span.first);
        if (span.end == UINT64_MAX)
            fputc('-', file);
        else if (span.end > span.first + 1)
            fprintf(file, "-%" PRIu64, span.end - 1);
    }
}

static bool format_in_file(const struct spans *spans, struct string *out)
{
    char *path;
    const int fd = temporary_file("inspan-again", &path);
    FILE *file = fd < 0 ? NULL : must(fdopen(fd, "w"));
    if (file)
        write_list(file, spans);
    const bool written = file && !(ferror(file) | fclose(file));
    if (file && !written)
        unlink(path);
    string_add_text(out, "@");
    string_add_quoted(out, path);
    free(path);
    return written;
}

bool selection_format(const struct spans *spans, struct string *out)
{
    if (spans->count > MOST_SPANS_IN_WORD)
        return format_in_file(spans, out);
    char word[MOST_SPANS_IN_WORD * 44] = "";
    FILE *file = must(fmemopen(word, sizeof word, "w"));
    write_list(file, spans);
    fclose(file);
    string_add_text(out, word);
    return true;
}
