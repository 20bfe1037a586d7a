/* libcsv does the parsing. It is fed a line at a time, so that messages can name the line. */
#include "table.h"

#include "cell.h"
#include "die.h"

#include <csv.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#define ROWS_TO_GUESS_FROM 50
#define READ_SIZE 65536

struct table {
    const char *path;
    char *text; /* the whole file, and a NUL */
    size_t size;

    struct csv_parser parser;
    const char *next;
    size_t next_line;
    bool row_ended, quote_open;

    struct row row;
    size_t cells_room;
    char *contents; /* the row's cells, end to end */
    size_t contents_size, contents_room;
};

void table_refuse(const struct table *table, size_t line, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    errx(EXIT_USAGE, "%s: line %zu: %s", table->path, line, message);
}

static void load(struct table *table)
{
    FILE *file = strcmp(table->path, "-") == 0 ? stdin : fopen(table->path, "rb");
    if (!file)
        err(EXIT_USAGE, "cannot open %s", table->path);
    size_t room = 0;
    size_t got;
    do {
        table->text = grown(table->text, &room, table->size + READ_SIZE, 1);
        got = fread(table->text + table->size, 1, READ_SIZE, file);
        table->size += got;
    } while (got == READ_SIZE);
    if (ferror(file))
        err(EXIT_USAGE, "cannot read %s", table->path);
    table->text[table->size] = '\0';
    if (file != stdin)
        fclose(file);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* With its end, which is LF, CRLF or CR. */
static size_t line_length(const char *line)
{
    size_t length = strcspn(line, "\r\n");
    length += line[length] == '\r';
    return length + (line[length] == '\n');
}

static void require_text(const struct table *table)
{
    const char *text = table->text;
    if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff"))
        table_refuse(table, 1, "the file is UTF-16; save it as UTF-8");
    if (starts_with(text, "\x1f\x8b"))
        table_refuse(table, 1, "the file is compressed; use: zcat FILE | coexpress -");
    if (starts_with(text, "PK\x03\x04") || starts_with(text, "\xd0\xcf\x11\xe0"))
        table_refuse(table, 1, "the file is a workbook or an archive; save the sheet as CSV");
    if (strlen(text) == table->size)
        return;
    size_t line = 1;
    for (; strpbrk(text, "\r\n"); text += line_length(text))
        line++;
    table_refuse(table, line, "a NUL byte: the file is UTF-16 or not text; save it as UTF-8");
}

static void on_cell(void *cell, size_t size, void *user)
{
    struct table *table = user;
    table->contents =
        grown(table->contents, &table->contents_room, table->contents_size + size + 1, 1);
    memcpy(table->contents + table->contents_size, cell, size + 1);
    table->contents_size += size + 1;
    table->row.count++;
}

static void on_row(int terminator, void *user)
{
    ((struct table *)user)->row_ended = true;
}

static void start_over(struct table *table, char delimiter)
{
    csv_free(&table->parser);
    csv_init(&table->parser, CSV_APPEND_NULL | CSV_REPALL_NL);
    csv_set_delim(&table->parser, (unsigned char)delimiter);
    csv_set_blk_size(&table->parser, READ_SIZE);
    table->next = table->text + (starts_with(table->text, "\xef\xbb\xbf") ? 3 : 0);
    table->next_line = 1;
    table->quote_open = false;
}

static void feed(struct table *table, const char *text, size_t size)
{
    if (csv_parse(&table->parser, text, size, on_cell, on_row, table) != size)
        table_refuse(table, table->row.line, "%s", csv_strerror(csv_error(&table->parser)));
}

/* Returns false at the end of the file. */
static bool parse_row(struct table *table)
{
    table->row = (struct row){.cells = table->row.cells, .line = table->next_line};
    table->contents_size = 0;
    table->row_ended = false;
    while (*table->next && !table->row_ended) {
        feed(table, table->next, strcspn(table->next, "\r\n"));
        feed(table, "\n", 1);
        table->next += line_length(table->next);
        table->next_line++;
    }
    table->quote_open = !table->row_ended && table->next_line > table->row.line;
    return table->row_ended;
}

/* libcsv leaves the spaces inside quotes. */
static char *trim(char *cell, size_t size)
{
    while (size > 0 && cell[size - 1] == ' ')
        cell[--size] = '\0';
    return cell + strspn(cell, " ");
}

static void list_cells(struct table *table)
{
    struct row *row = &table->row;
    row->cells = grown(row->cells, &table->cells_room, row->count, sizeof *row->cells);
    char *cell = table->contents;
    for (size_t i = 0; i < row->count; i++) {
        const size_t size = strlen(cell);
        row->cells[i] = trim(cell, size);
        if (*row->cells[i]) {
            row->filled++;
            row->end = i + 1;
        }
        cell += size + 1;
    }
}

static const struct row *next_filled(struct table *table)
{
    while (parse_row(table)) {
        list_cells(table);
        if (table->row.filled > 0)
            return &table->row;
    }
    return NULL;
}

const struct row *table_next(struct table *table)
{
    const struct row *row = next_filled(table);
    if (table->quote_open)
        table_refuse(table, table->row.line, "a quote opens here and is never closed");
    return row;
}

static size_t count_numbers(struct table *table, char delimiter)
{
    start_over(table, delimiter);
    size_t numbers = 0;
    const struct row *row;
    for (int rows = 0; rows < ROWS_TO_GUESS_FROM && (row = next_filled(table)); rows++)
        for (size_t i = 1; i < row->end; i++)
            numbers += cell_is_numeric(row->cells[i]);
    return numbers;
}

static char guess_delimiter(struct table *table)
{
    char best = '\t';
    size_t most = 0;
    for (const char *delimiter = "\t;, "; *delimiter; delimiter++) {
        const size_t numbers = count_numbers(table, *delimiter);
        if (numbers > most) {
            most = numbers;
            best = *delimiter;
        }
    }
    return best;
}

struct table *table_open(const char *path)
{
    struct table *table = or_die(calloc(1, sizeof *table));
    table->path = path;
    load(table);
    require_text(table);
    csv_init(&table->parser, 0);
    start_over(table, guess_delimiter(table));
    return table;
}

void table_close(struct table *table)
{
    csv_free(&table->parser);
    free(table->row.cells);
    free(table->contents);
    free(table->text);
    free(table);
}
