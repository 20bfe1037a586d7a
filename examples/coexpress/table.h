/* The rows of a text table, as spreadsheets, R and people save one. A file that cannot be read as
 * such ends the program with a message and EXIT_USAGE. */
#ifndef COEXPRESS_TABLE_H
#define COEXPRESS_TABLE_H

#include <stddef.h>

struct table;

struct row {
    char **cells; /* without quotes and the spaces around them */
    size_t count;
    size_t filled; /* how many cells are not empty */
    size_t end;    /* just past the last of those */
    size_t line;   /* where the row starts, from 1 */
};

/* `path` may be "-". Cells are divided by tabs, semicolons, commas or spaces: whichever yields the
 * most numbers. */
struct table *table_open(const char *path);
void table_close(struct table *table);

/* The next row that is not blank, valid until the next call; NULL at the end. */
const struct row *table_next(struct table *table);

/* Ends the program with "PATH: line LINE: MESSAGE". */
_Noreturn void table_refuse(const struct table *table, size_t line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
