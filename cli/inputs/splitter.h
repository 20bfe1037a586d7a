/* Splitting lines into the cells of a row, with libcsv. A quoted cell may span lines. */
#pragma once

#include "cli/inputs/cells.h"
#include "cli/inputs/feed.h"

#include <csv.h>

enum split {
    SPLIT_ROW,
    SPLIT_BLANK, /* a row whose cells hold nothing but spaces */
    SPLIT_OPEN,  /* the row goes on in the next line */
    SPLIT_STRAY_QUOTE,
    SPLIT_TOO_LONG,
    SPLIT_TOO_WIDE,
};

struct splitter {
    struct csv_parser parser;
    char separator;
    bool open, too_wide;

    struct place place; /* of the row */
    struct cells cells;
    size_t filled; /* cells that are not blank */
    size_t end;    /* cells up to the last of those */
};

/* With `trim`, spaces around a cell or its quotes are dropped. */
void splitter_init(struct splitter *splitter, char separator, bool trim);
void splitter_fini(struct splitter *splitter);

/* After a fault, the next line starts a new row. */
enum split splitter_add(struct splitter *splitter, const struct line *line);

/* The cell without the spaces and tabs around it, as a column's name is. */
const char *splitter_name(const struct splitter *splitter, size_t index, size_t *size);
