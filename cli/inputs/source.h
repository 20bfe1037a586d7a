/* What lines, arrays and tables have in common. Each begins with a struct source. */
#pragma once

#include "cli/inputs/cells.h"
#include "cli/inputs/feed.h"

/* The calls return what those of inputs.h do, and add to their cells only with INPUTS_READY. */
struct source {
    /* Gives a table's column names; NULL for other sources. */
    int (*start)(struct source *source, struct cells *names, inspan_error *error);
    /* Gives a value for each column, or one item. */
    int (*next)(struct source *source, struct cells *values, inspan_error *error);
    void (*destroy)(struct source *source);
    size_t title_line, header_line; /* the first that is not blank, and the header's; or 0 */
};

/* The placeholders of the command that may name a table's columns. */
struct hints {
    struct cells required; /* those that nothing else explains */
    struct cells optional; /* those that are built in, unless a column has the name */
};

struct source *lines_create(struct feed *feed, bool commands);

/* `total` stops at UINT64_MAX. */
int array_create(const char *text, struct source **source, uint64_t *total, inspan_error *error);

struct source *delimited_create(struct feed *feed, const struct hints *hints);
struct source *jsonl_create(struct feed *feed);

/* Waits for a table's first line that is not blank, and creates one of the two above. */
int table_detect(struct feed *feed, const struct hints *hints, struct source **source,
                 inspan_error *error);

bool line_is_blank(const struct line *line);
