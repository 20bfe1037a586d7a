/* --lines and --commands. */
#include "cli/inputs/source.h"

#include "common/alloc.h"

#include <stdlib.h>
#include <string.h>

struct lines {
    struct source source;
    struct feed *feed;
    bool commands;
};

static size_t indentation(const struct line *line)
{
    return strspn(line->text, " \t");
}

bool line_is_blank(const struct line *line)
{
    return indentation(line) == line->size;
}

static bool is_skipped(const struct lines *lines, const struct line *line)
{
    if (!lines->commands)
        return lines->feed->kind != FEED_NULS && line_is_blank(line);
    /* Under -0 a command may be a script whose first line is a comment. */
    const bool comment = line->text[indentation(line)] == '#';
    return line_is_blank(line) || (comment && !memchr(line->text, '\n', line->size));
}

static int lines_next(struct source *source, struct cells *values, inspan_error *error)
{
    const struct lines *lines = (struct lines *)source;
    struct line line;
    int status;
    do
        status = feed_next(lines->feed, &line, error);
    while (status == INPUTS_READY && is_skipped(lines, &line));
    if (status == INPUTS_READY)
        cells_add(values, line.text, line.size);
    return status;
}

static void lines_destroy(struct source *source)
{
    free(source);
}

struct source *lines_create(struct feed *feed, bool commands)
{
    struct lines *lines = must_alloc(1, sizeof *lines);
    *lines = (struct lines){{.next = lines_next, .destroy = lines_destroy}, feed, commands};
    return &lines->source;
}
