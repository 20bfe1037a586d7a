/* Seeded properties: a table that is written in a random dialect reads back the same, and a range
 * of decimals agrees with counting in integers. */
#include "tests/unit/test_inputs.h"

#define SEEDS 1500
#define PICK(array) ((array)[below(COUNT_OF(array))])

static unsigned short generator[3];

static size_t below(size_t limit)
{
    return (size_t)nrand48(generator) % limit;
}

static void seed_with(unsigned short seed)
{
    generator[0] = generator[1] = generator[2] = seed;
}

struct writer {
    FILE *file, *expected;
    bool json, quote_all;
    char separator;
    const char *end;
    size_t columns, padding;
};

static const char *const names[] = {"id", "dose mg", "x_1", "\xc3\xa9", "path"};

static void random_cell(char cell[64], bool filled)
{
    static const char *const pieces[] = {"007", "1.10", "x",    " ",  ",", ";", "\t",       "\"",
                                         "\n",  "\r",   "\r\n", "\\", "#", "{", "\xc3\xa9", "sep="};
    char *end = stpcpy(cell, "");
    for (size_t count = below(5); count > 0; count--)
        end = stpcpy(end, PICK(pieces));
    stpcpy(end, filled ? "z" : "");
}

static void write_json_string(FILE *file, const char *text)
{
    fputc('"', file);
    for (; *text; text++)
        fprintf(file, strchr("\"\\\t\r\n", *text) ? "\\u%04x" : "%c", *text);
    fputc('"', file);
}

static void write_cell(const struct writer *writer, size_t column, const char *cell)
{
    FILE *file = writer->file;
    fprintf(writer->expected, "[%s]", cell);
    if (column > 0)
        fputc(writer->json ? ',' : writer->separator, file);
    if (writer->json) {
        fprintf(file, "%s\"%s\": ", column ? "" : "{", names[column]);
        write_json_string(file, cell);
        return;
    }
    const bool quoted = writer->quote_all || cell[0] == '"' || strpbrk(cell, "\r\n") ||
                        strchr(cell, writer->separator);
    fputs(quoted ? "\"" : "", file);
    for (; *cell; cell++)
        fprintf(file, quoted && *cell == '"' ? "%c\"" : "%c", *cell);
    fputs(quoted ? "\"" : "", file);
}

static void write_separators(const struct writer *writer, size_t count)
{
    for (size_t i = 0; i < count && !writer->json; i++)
        fputc(writer->separator, writer->file);
}

static void write_row(const struct writer *writer, bool header, bool last)
{
    while (below(5) == 0) {
        write_separators(writer, below(2) * (writer->columns - 1 + writer->padding));
        fputs(writer->end, writer->file);
    }
    const size_t filled = below(writer->columns);
    for (size_t i = 0; i < writer->columns; i++) {
        char cell[64];
        random_cell(cell, i == filled);
        write_cell(writer, i, header ? names[i] : cell);
    }
    write_separators(writer, writer->padding);
    fprintf(writer->file, "%s%s", writer->json ? "}" : "", last && below(2) ? "" : writer->end);
    fputc('\n', writer->expected);
}

static void write_table(const struct writer *writer)
{
    if (below(4) == 0)
        fputs("\xef\xbb\xbf", writer->file);
    if (writer->json) {
        print_all(writer->expected, "[]", names, writer->columns);
        fputc('\n', writer->expected);
    } else {
        if (writer->columns == 1 || below(6) == 0)
            fprintf(writer->file, "sep=%c%s", writer->separator, writer->end);
        if (below(3) == 0) {
            fputs("Runs of March", writer->file);
            write_separators(writer, below(2) * (writer->columns - 1));
            fputs(writer->end, writer->file);
        }
        write_row(writer, true, false);
    }
    for (size_t rows = 1 + below(6); rows > 0; rows--)
        write_row(writer, false, rows == 1);
}

static void check_random_table(void)
{
    static const char *const ends[] = {"\n", "\r\n", "\r"};
    char *table, *expected;
    size_t size, expected_size;
    struct writer writer = {.file = open_memstream(&table, &size),
                            .expected = open_memstream(&expected, &expected_size)};
    writer.json = below(5) == 0;
    writer.quote_all = below(4) == 0;
    writer.separator = ",;\t"[below(3)];
    writer.end = PICK(ends);
    writer.columns = 1 + below(COUNT_OF(names));
    writer.padding = below(3) == 0 ? below(4) : 0;
    write_table(&writer);
    fclose(writer.file);
    fclose(writer.expected);

    const char *const hint[] = {
        writer.columns == 1 || below(2) ? names[below(writer.columns)] : NULL, NULL};
    const struct inputs_options options = {.table = "in", .placeholders = hint};
    check_transcript(read_file(&options, table, size), expected);
    check_transcript(read_pipe(&options, table, size, 1 + below(20)), expected);
    free(table);
    free(expected);
}

static void tables_read_back(void **state)
{
    for (unsigned short seed = 0; seed < SEEDS; seed++) {
        seed_with(seed);
        check_random_table();
    }
}

static void ranges_agree_with_integers(void **state)
{
    for (unsigned short seed = 0; seed < SEEDS; seed++) {
        seed_with(seed);
        const long first = (long)below(20000) - 10000;
        const long stride = 1 + (long)below(3000);
        const long sign = below(2) ? 1 : -1;
        const long steps = 1 + (long)below(20);
        const long end = first + sign * (steps * stride + (long)below((size_t)stride));
        char sweep[100];
        snprintf(sweep, sizeof sweep, "x=%g:%.3f:%lde-3", (double)first / 1000, (double)end / 1000,
                 sign * stride);
        char expected[400] = "[x]\n";
        for (long i = 0; i <= steps; i++)
            sprintf(strchr(expected, '\0'), "[%g]\n", (double)(first + i * sign * stride) / 1000);
        CHECK_OPTIONS(expected, .sweeps = WORDS(sweep));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(tables_read_back),
        SANDBOXED(ranges_agree_with_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
