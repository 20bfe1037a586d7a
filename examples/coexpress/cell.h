/* What a cell of the matrix holds. */
#ifndef COEXPRESS_CELL_H
#define COEXPRESS_CELL_H

#include <stdbool.h>

enum cell_kind {
    CELL_NUMBER,
    CELL_MISSING,
    CELL_INFINITE,
    CELL_COMMA, /* such as 1,234: a decimal comma, or thousands */
    CELL_TEXT,
};

/* Sets `value` to the number, or else to NaN. */
enum cell_kind cell_read(const char *cell, double *value);

/* Whether it was meant as a number, usable or not. */
bool cell_is_numeric(const char *cell);

/* In any case. `words` ends in NULL. */
bool cell_is_among(const char *cell, const char *const *words);

#endif
