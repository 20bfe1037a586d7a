/* Finding a table's separator and header, by reading its first lines with each separator at once.
 * The answer depends on the lines alone, so a pipe gets the same one as a file. */
#pragma once

#include "cli/inputs/source.h"

struct layout {
    char separator;
    struct place header;
    size_t title_line; /* the first that is not blank */
    bool named;        /* the command's placeholders were found in the header */
};

struct survey;

struct survey *survey_create(struct feed *feed, const struct hints *hints);
void survey_destroy(struct survey *survey);

/* Returns INPUTS_READY with the feed back at the header, INPUTS_WAIT, INPUTS_END or an error. */
int survey_run(struct survey *survey, struct layout *layout, inspan_error *error);
