/* Any bytes as a string of JSON or a cell of CSV, piece by piece. The result is always UTF-8
 * without control characters, but for a cell's tabs and line ends.
 *
 * JSON loses nothing: a byte that is not UTF-8 becomes \udc80 to \udcff, as with Python's
 * "surrogateescape". In CSV such a byte or a control character becomes \xNN, and a cell that a
 * spreadsheet would take for a formula gets a ' in front. */
#pragma once

#include "proto/command/strings.h"

enum format {
    FORMAT_PLAIN,
    FORMAT_JSON,
    FORMAT_CSV,
};

struct quote {
    enum format format;
    struct string *out;
    bool trims;         /* one last newline is left out */
    bool begun;         /* whether a cell is a formula has been settled */
    struct string held; /* what cannot be judged yet */
};

void quote_begin(struct quote *quote, enum format format, bool trims, struct string *out);
void quote_add(struct quote *quote, struct bytes bytes);
void quote_end(struct quote *quote);

void quote_text(enum format format, const char *text, struct string *out);
