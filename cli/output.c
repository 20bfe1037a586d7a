#include "cli/output.h"

#include "cli/fields.h"
#include "common/alloc.h"
#include "common/text.h"
#include "common/util.h"

#include <inspan.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COLUMNS 16
#define LINE_BYTES 8192

struct table {
    json_t *cells;
    size_t columns;
    size_t widths[MAX_COLUMNS];
    bool right[MAX_COLUMNS];
};

static char *format_printable(char out[LINE_BYTES], const char *format, va_list arguments)
{
    char raw[LINE_BYTES];
    vsnprintf(raw, sizeof raw, format, arguments);
    return text_printable(out, LINE_BYTES, raw);
}

void output_line(const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    puts(format_printable(line, format, arguments));
    va_end(arguments);
}

void output_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | OUTPUT_JSON_STYLE);
    putchar('\n');
}

int output_failure(const inspan_error *error)
{
    inspan_error copy = *error;
    const char *prefix = "inspan: ";
    for (char *rest = copy.message; rest; prefix = "  ") {
        char line[LINE_BYTES];
        fprintf(stderr, "%s%s\n", prefix, text_printable(line, sizeof line, strsep(&rest, "\n")));
    }
    return inspan_exit_status(error);
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

struct table *table_create(const char *headings)
{
    struct table *table = must_alloc(1, sizeof *table);
    table->cells = must(json_array());
    for (const char *at = headings; *at && table->columns < MAX_COLUMNS; at += *at == ' ') {
        table->right[table->columns++] = *at == '>';
        at += *at == '>';
        const int length = (int)strcspn(at, " ");
        table_cell(table, "%.*s", length, at);
        at += length;
    }
    return table;
}

void table_cell(struct table *table, const char *format, ...)
{
    char cell[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    format_printable(cell, format, arguments);
    va_end(arguments);
    size_t *width = &table->widths[json_array_size(table->cells) % table->columns];
    *width = MAX(*width, count_characters(cell));
    json_array_append_new(table->cells, must(json_string(cell)));
}

static void print_row(const struct table *table, size_t first)
{
    int owed = 0; /* spaces, held back so that no line ends in them */
    for (size_t column = 0; column < table->columns; column++) {
        const char *cell = text_at(table->cells, first + column);
        const int padding = (int)(table->widths[column] - count_characters(cell));
        owed += table->right[column] ? padding : 0;
        if (*cell) {
            printf("%*s%s", owed, "", cell);
            owed = 0;
        }
        owed += 2 + (table->right[column] ? 0 : padding);
    }
    putchar('\n');
}

void table_finish(struct table *table, bool apart)
{
    const size_t count = json_array_size(table->cells);
    if (count > table->columns) {
        if (apart)
            putchar('\n');
        for (size_t first = 0; first < count; first += table->columns)
            print_row(table, first);
    }
    json_decref(table->cells);
    free(table);
}
