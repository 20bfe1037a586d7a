/* What subcommands print. Whatever the arguments hold, it reaches the terminal as plain text. */
#pragma once

#include <inspan/error.h>

#include <jansson.h>
#include <stdbool.h>

#define EXIT_USAGE 2
#define OUTPUT_JSON_STYLE (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12))

/* One line on standard output. */
void output_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

void output_json(const json_t *value);

/* Prints the message, which may have several lines, and returns the exit status that fits. */
int output_failure(const inspan_error *error);

/* Columns as wide as their widest cells. */
struct table;

/* `headings` are separated by spaces; one that starts with '>' aligns its column to the right. */
struct table *table_create(const char *headings);

/* Adds the next cell, going on to a new row after the last column. */
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints the table, unless it has no rows, after an empty line if `apart`. Destroys it. */
void table_finish(struct table *table, bool apart);
