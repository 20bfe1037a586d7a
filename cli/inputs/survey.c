/* The header is the first row that has all of the command's placeholders. Failing that it is found
 * by its shape: the first row of two or more cells, other than a comment. A wrong guess must end in
 * an error at some row, or in a notice of skipped lines, never in silence. */
#include "cli/inputs/survey.h"

#include "cli/inputs/splitter.h"
#include "common/alloc.h"
#include "common/util.h"

#include <string.h>
#include <strings.h>

#define MAX_LINES 200

/* What speaks for a candidate's header, from least to most. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_ONE_CELL, /* the first row, while none has two cells */
    EVIDENCE_CELLS,    /* it has two cells or more */
    EVIDENCE_RAGGED,   /* so has the next row, though not as many */
    EVIDENCE_FITS,     /* the next row has as many */
    EVIDENCE_NAMES,    /* it has the placeholders */
};

struct candidate {
    struct splitter splitter;
    enum evidence evidence;
    bool gap;     /* a blank row has come since the header */
    bool settled; /* only the placeholders can still change it */
    struct place header;
    size_t count, end; /* of the header's cells */
    size_t title_line;
};

struct survey {
    struct feed *feed;
    const struct hints *hints;
    struct place start;
    struct candidate candidates[3];
    size_t count;
    bool shaped; /* some shape has decided it, unless the placeholders turn up */
};

struct survey *survey_create(struct feed *feed, const struct hints *hints)
{
    struct survey *survey = must_alloc(1, sizeof *survey);
    *survey = (struct survey){.feed = feed, .hints = hints, .start = feed->next};
    feed->holding = true;
    return survey;
}

void survey_destroy(struct survey *survey)
{
    if (!survey)
        return;
    for (size_t i = 0; i < survey->count; i++)
        splitter_fini(&survey->candidates[i].splitter);
    survey->feed->holding = false;
    free(survey);
}

/* Excel's sep=; line, which it may have quoted or filled up with separators. Returns 0 if not. */
static char declared_separator(const struct line *line)
{
    const bool quoted = line->text[0] == '"';
    const size_t length = strlen("sep=;") + (quoted ? 2 : 0);
    if (line->size < length || strncasecmp(line->text + quoted, "sep=", 4) != 0)
        return 0;
    const char separator[] = {line->text[quoted + 4], '\0'};
    const bool alone = length + strspn(line->text + length, separator) == line->size;
    return alone && separator[0] != '"' ? separator[0] : 0;
}

static void add_candidates(struct survey *survey, const char *separators)
{
    for (; *separators; separators++)
        splitter_init(&survey->candidates[survey->count++].splitter, *separators, true);
}

/* Returns whether the line declared the separator. The first candidate wins a tie, which is what a
 * table of one column comes to. */
static bool choose_candidates(struct survey *survey, const struct line *line)
{
    const char declared[] = {declared_separator(line), '\0'};
    const bool tabs = feed_has_extension(survey->feed, "tsv");
    add_candidates(survey, declared[0] ? declared : tabs ? "\t,;" : ",;\t");
    return declared[0];
}

static size_t count_names(const struct splitter *row, const struct cells *names)
{
    size_t found = 0;
    for (size_t n = 0; n < names->count; n++) {
        const char *wanted = cells_at(names, n);
        bool there = false;
        for (size_t i = 0; i < row->end && !there; i++) {
            size_t size;
            const char *name = splitter_name(row, i, &size);
            there = strncmp(name, wanted, size) == 0 && wanted[size] == '\0';
        }
        found += there;
    }
    return found;
}

static bool has_names(const struct splitter *row, const struct hints *hints)
{
    if (hints->required.count == 0)
        return count_names(row, &hints->optional) > 0;
    return count_names(row, &hints->required) == hints->required.count;
}

static void propose(struct candidate *candidate, enum evidence evidence)
{
    candidate->evidence = evidence;
    candidate->gap = false;
    candidate->header = candidate->splitter.place;
    candidate->count = candidate->splitter.cells.count;
    candidate->end = candidate->splitter.end;
}

static void judge_shape(struct candidate *candidate)
{
    const struct splitter *row = &candidate->splitter;
    const char *first = cells_at(&row->cells, 0);
    const bool only_separators = row->end == 1 && first[strspn(first, ",;\t ")] == '\0';
    if (candidate->evidence == EVIDENCE_CELLS) {
        candidate->settled = true;
        if (row->cells.count >= candidate->end && row->end <= candidate->end)
            candidate->evidence = EVIDENCE_FITS;
        else if (row->cells.count > 1)
            candidate->evidence = EVIDENCE_RAGGED;
    } else if (!only_separators && strncmp(first, "# ", 2) != 0) {
        if (row->filled > 1)
            propose(candidate, EVIDENCE_CELLS);
        else if (candidate->evidence == EVIDENCE_NONE)
            propose(candidate, EVIDENCE_ONE_CELL);
    }
}

/* A mistyped placeholder may happen to be one of a table's values. */
static bool continues_table(const struct candidate *candidate)
{
    return candidate->evidence == EVIDENCE_FITS && !candidate->gap &&
           candidate->splitter.end == candidate->end;
}

static void consider(const struct survey *survey, struct candidate *candidate,
                     const struct line *line)
{
    struct splitter *row = &candidate->splitter;
    const enum split split = splitter_add(row, line);
    if (candidate->header.number == 0)
        candidate->header = line->place;
    candidate->gap |= split == SPLIT_BLANK;
    if (split == SPLIT_BLANK || split == SPLIT_OPEN)
        return;
    if (candidate->title_line == 0)
        candidate->title_line = row->place.number;
    if (split == SPLIT_ROW && !continues_table(candidate) && has_names(row, survey->hints)) {
        propose(candidate, EVIDENCE_NAMES);
    } else if (survey->shaped || candidate->settled) {
        return;
    } else if (split == SPLIT_ROW) {
        judge_shape(candidate);
    } else if (memchr(line->text, row->separator, line->size)) {
        /* A faulty row is not passed over as a title: reading it again will name the fault. */
        if (candidate->evidence < EVIDENCE_CELLS)
            propose(candidate, EVIDENCE_CELLS);
        candidate->settled = true;
    }
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->evidence != b->evidence)
        return a->evidence > b->evidence;
    if (a->evidence == EVIDENCE_CELLS && a->header.number != b->header.number)
        return a->header.number < b->header.number;
    /* Names hold commas far more often than tabs. */
    if (a->evidence == EVIDENCE_FITS &&
        (a->splitter.separator == '\t' || b->splitter.separator == '\t'))
        return a->splitter.separator == '\t';
    return a->count > b->count;
}

static const struct candidate *best(const struct survey *survey)
{
    const struct candidate *found = &survey->candidates[0];
    for (size_t i = 1; i < survey->count; i++)
        if (is_better(&survey->candidates[i], found))
            found = &survey->candidates[i];
    return found;
}

/* Returns whether that is enough. */
static bool add_line(struct survey *survey, const struct line *line)
{
    for (size_t i = 0; i < survey->count; i++)
        consider(survey, &survey->candidates[i], line);
    const enum evidence evidence = best(survey)->evidence;
    survey->shaped = evidence >= EVIDENCE_RAGGED;
    return evidence == EVIDENCE_NAMES || (survey->shaped && survey->hints->required.count == 0) ||
           line->place.number - survey->start.number + 1 >= MAX_LINES ||
           line->place.offset - survey->start.offset > INPUTS_MAX_ROW_BYTES;
}

static int conclude(struct survey *survey, struct layout *layout, inspan_error *error)
{
    const struct candidate *chosen = best(survey);
    if (chosen->header.number == 0)
        return INPUTS_END;
    size_t fitting = 0;
    for (size_t i = 0; i < survey->count; i++)
        fitting += survey->candidates[i].evidence == EVIDENCE_FITS;
    if (fitting > 1 && chosen->evidence == EVIDENCE_FITS && chosen->splitter.separator != '\t')
        return feed_refuse(survey->feed, chosen->header.number, error, INSPAN_EINVAL,
                           "both commas and semicolons could separate the cells; add a first line "
                           "'sep=,' or 'sep=;'");
    *layout = (struct layout){
        .separator = chosen->splitter.separator,
        .header = chosen->header,
        .title_line = chosen->title_line,
        .named = chosen->evidence == EVIDENCE_NAMES,
    };
    feed_return(survey->feed, layout->header);
    return INPUTS_READY;
}

int survey_run(struct survey *survey, struct layout *layout, inspan_error *error)
{
    struct line line;
    int status;
    while ((status = feed_next(survey->feed, &line, error)) == INPUTS_READY) {
        if (survey->count == 0 && choose_candidates(survey, &line))
            continue;
        if (add_line(survey, &line))
            break;
    }
    return status < 0 || status == INPUTS_WAIT ? status : conclude(survey, layout, error);
}
