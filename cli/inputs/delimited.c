/* CSV and TSV. Every row must fill the header's columns, and no others. */
#include "cli/inputs/splitter.h"
#include "cli/inputs/steps.h"
#include "cli/inputs/survey.h"
#include "common/alloc.h"

#include <string.h>

struct delimited {
    struct source source;
    struct feed *feed;
    struct survey *survey; /* until the layout is known */
    struct layout layout;
    struct splitter row;
    struct cells header; /* trimmed; an empty column has an empty name */

    /* Whether a space follows each of the header's separators, as in "a, b, c". */
    size_t separators, spaced_separators;
};

static int refuse_split(const struct delimited *table, enum split split, const struct line *line,
                        inspan_error *error)
{
    const size_t first = table->row.place.number;
    if (split == SPLIT_TOO_WIDE)
        return feed_refuse(table->feed, first, error, INSPAN_ELIMIT,
                           "more cells than the limit of %d", INPUTS_MAX_COLUMNS);
    if (split == SPLIT_TOO_LONG)
        return feed_refuse(table->feed, first, error, INSPAN_ELIMIT,
                           "a quote opens here and is not closed within the limit of %d MiB",
                           INPUTS_MAX_ROW_BYTES >> 20);
    if (first < line->place.number)
        return feed_refuse(table->feed, first, error, INSPAN_EINVAL,
                           "a quote opens here and is not closed: the quote on line %zu has text "
                           "after it",
                           line->place.number);
    return feed_refuse(table->feed, first, error, INSPAN_EINVAL,
                       "text follows a closing quote; quote the whole cell, and write each quote "
                       "within it twice");
}

static void count_separators(struct delimited *table, const struct line *line)
{
    bool quoted = false;
    for (size_t i = 0; i + 1 < line->size; i++) {
        quoted ^= line->text[i] == '"';
        if (!quoted && line->text[i] == table->layout.separator) {
            table->separators++;
            table->spaced_separators += line->text[i + 1] == ' ';
        }
    }
}

static int read_row(struct delimited *table, inspan_error *error)
{
    struct line line;
    int status;
    while ((status = feed_next(table->feed, &line, error)) == INPUTS_READY) {
        if (table->header.count == 0)
            count_separators(table, &line);
        const enum split split = splitter_add(&table->row, &line);
        if (split == SPLIT_ROW)
            return INPUTS_READY;
        if (split != SPLIT_BLANK && split != SPLIT_OPEN)
            return refuse_split(table, split, &line, error);
    }
    if (status == INPUTS_END && table->row.open)
        return feed_refuse(table->feed, table->row.place.number, error, INSPAN_EINVAL,
                           "a quote opens here and is never closed");
    return status;
}

static int take_header(struct delimited *table, struct cells *names, inspan_error *error)
{
    const size_t line = table->row.place.number;
    size_t numbers = 0;
    for (size_t i = 0; i < table->row.end; i++) {
        size_t size;
        const char *name = splitter_name(&table->row, i, &size);
        cells_add(&table->header, name, size);
        numbers += steps_is_number(cells_at(&table->header, i));
        if (size > 0)
            cells_add(names, name, size);
    }
    if (numbers == names->count && !table->layout.named)
        return feed_refuse(table->feed, line, error, INSPAN_EINVAL,
                           "this looks like values, not a header; add a row of column names");
    const char *duplicate = cells_duplicate(names);
    if (duplicate)
        return feed_refuse(table->feed, line, error, INSPAN_EINVAL,
                           "two columns are named '%.60s'; rename one", duplicate);
    table->source.title_line = table->layout.title_line;
    table->source.header_line = line;
    const bool spaced = table->separators > 0 && table->spaced_separators == table->separators;
    splitter_fini(&table->row);
    splitter_init(&table->row, table->layout.separator, spaced);
    return INPUTS_READY;
}

static int delimited_start(struct source *source, struct cells *names, inspan_error *error)
{
    struct delimited *table = (struct delimited *)source;
    if (table->survey) {
        const int status = survey_run(table->survey, &table->layout, error);
        if (status != INPUTS_READY)
            return status;
        survey_destroy(table->survey);
        table->survey = NULL;
        splitter_init(&table->row, table->layout.separator, true);
    }
    const int status = read_row(table, error);
    return status == INPUTS_READY ? take_header(table, names, error) : status;
}

static int check_width(const struct delimited *table, inspan_error *error)
{
    const struct splitter *row = &table->row;
    const size_t width = table->header.count;
    if (row->cells.count >= width && row->end <= width)
        return 0;
    const bool more = row->end > width;
    const size_t count = more ? row->end : row->cells.count;
    return feed_refuse(table->feed, row->place.number, error, INSPAN_EINVAL,
                       "this row has %zu %s, but the header on line %zu has %zu; %s", count,
                       count == 1 ? "cell" : "cells", table->source.header_line, width,
                       more ? "quote a cell that holds the separator, or name the column"
                            : "give an empty cell its separator, and remove notes");
}

static int check_cells(const struct delimited *table, inspan_error *error)
{
    const struct splitter *row = &table->row;
    bool like_header = table->header.count > 1;
    for (size_t i = 0; i < table->header.count; i++) {
        size_t size;
        const char *cell = splitter_name(row, i, &size);
        const char *name = cells_at(&table->header, i);
        if (!*name && size > 0)
            return feed_refuse(table->feed, table->source.header_line, error, INSPAN_EINVAL,
                               "column %zu has an empty name, but holds '%.60s' on line %zu; name "
                               "or remove the column",
                               i + 1, cell, row->place.number);
        like_header = like_header && strncmp(cell, name, size) == 0 && name[size] == '\0';
    }
    if (like_header)
        return feed_refuse(table->feed, row->place.number, error, INSPAN_EINVAL,
                           "this row repeats the header; remove it");
    return 0;
}

static int delimited_next(struct source *source, struct cells *values, inspan_error *error)
{
    struct delimited *table = (struct delimited *)source;
    int status = read_row(table, error);
    if (status == INPUTS_READY)
        status = check_width(table, error);
    if (status == INPUTS_READY)
        status = check_cells(table, error);
    for (size_t i = 0; status == INPUTS_READY && i < table->header.count; i++)
        if (*cells_at(&table->header, i))
            cells_add_text(values, cells_at(&table->row.cells, i));
    return status;
}

static void delimited_destroy(struct source *source)
{
    struct delimited *table = (struct delimited *)source;
    survey_destroy(table->survey);
    splitter_fini(&table->row);
    cells_fini(&table->header);
    free(table);
}

struct source *delimited_create(struct feed *feed, const struct hints *hints)
{
    struct delimited *table = must_alloc(1, sizeof *table);
    *table = (struct delimited){
        .source = {delimited_start, delimited_next, delimited_destroy},
        .feed = feed,
        .survey = survey_create(feed, hints),
    };
    return &table->source;
}
