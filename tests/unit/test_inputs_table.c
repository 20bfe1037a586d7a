/* Tables as people save them. */
#include "tests/unit/test_inputs.h"

#define CLEAN "[a][b c]\n[007][x]\n[1.10][y]\n"
#define TABLE(literal, expected) CHECK(literal, expected, .table = "in")
#define NAMED(literal, expected, ...)                                                              \
    CHECK(literal, expected, .table = "in", .placeholders = WORDS(__VA_ARGS__))

static void dialects_give_the_same_rows(void **state)
{
    const char *const tables[] = {
        "a,b c\n007,x\n1.10,y\n",
        "a\tb c\r\n007\tx\r\n1.10\ty",
        "\357\273\277\"a\";\"b c\"\r\"007\";x\r1.10;\"y\"\r",
        "sep=|\na|b c\n007|x\n1.10|y\n",
        "\357\273\277\"sep=;\";\r\na;b c\r\n007;x\r\n1.10;y\r\n",
        "\n \n,,\na,b c\n\n007,x\n,\n \t\n\"\",\"\"\n1.10,y\n,,,\n",
        "a,b c,,\n007,x\n1.10,y,,,\n",
        ";a;;b c\n;007;;x\n;1.10;;y\n",
        " a ,\" b c\t\"\n007,x\n1.10,y\n",
        "a   , \"b c\"\n007 , \"x\"\n1.10, y\n",
        "Runs of March\n\na,b c\n007,x\n1.10,y\n",
        "Runs, March;\nby me;\n;\na;b c\n007;x\n1.10;y\n",
        "\"Big\" runs\n# made today, by me\na,b c\n007,x\n1.10,y\n",
        "{\"a\": \"007\", \"b c\": \"x\"}\r\n\n { \"b c\":\"\\u0079\" , \"a\":1.10 } ",
    };
    const char *const *const hints[] = {NULL, WORDS("a"), WORDS("b c", "index", "a"), WORDS("typo"),
                                        WORDS("seed")};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (size_t j = 0; j < COUNT_OF(hints); j++)
            check_bytes(&(struct inputs_options){.table = "in", .placeholders = hints[j]},
                        tables[i], strlen(tables[i]), CLEAN);
}

static void cells_are_as_typed(void **state)
{
    TABLE("a,b\n x ,5\" disk\n#\xff,\n", "[a][b]\n[ x ][5\" disk]\n[#\xff][]\n");
    TABLE("a,b\r\n\"1,\"\"2\"\"\",\"p\nq\r\n\r\nr\rs\"\r\n",
          "[a][b]\n[1,\"2\"][p\nq\r\n\r\nr\rs]\n");
    TABLE("a;b\n1,5;2,5\n", "[a][b]\n[1,5][2,5]\n");
    TABLE("mass, kg\tb\n1,5\t2\n", "[mass, kg][b]\n[1,5][2]\n");
    TABLE("{x},[mm]\n1,2\n", "[{x}][[mm]]\n[1][2]\n");
    TABLE("a,b\n", "[a][b]\n");
}

static void one_column_is_a_table(void **state)
{
    TABLE("a\nx y\n\"1,2\"\n", "[a]\n[x y]\n[1,2]\n");
    TABLE("a;;\nx;;\n", "[a]\n[x]\n");
    NAMED("a\nSmith, J\nDoe, J\n", "!line 2: this row has 2 cells", "a");
    CHECK("a\nSmith, J\n", "[a]\n[Smith, J]\n", .table = "in.tsv", .placeholders = WORDS("a"));
}

static void placeholders_find_the_header(void **state)
{
    NAMED("Runs\na\nx\n", "[a]\n[x]\n", "a");
    NAMED("Runs\nseed\n7\n", "[seed]\n[7]\n", "seed");
    NAMED("Runs, March\na,b,c\n1,2,3\n", "[a][b][c]\n[1][2][3]\n", "b");
    NAMED("date,today\nby,me\n\na,b\n1,2\n", "[a][b]\n[1][2]\n", "a");
    NAMED("m, kg;h, m\n1,5;2,5\n", "[m, kg][h, m]\n[1,5][2,5]\n", "h, m");
    NAMED("2023,2024\n1,2\n", "[2023][2024]\n[1][2]\n", "2024");
    NAMED("a,b\nx,y\np,q\nr,s\n", "[a][b]\n[x][y]\n[p][q]\n[r][s]\n", "q");
}

static void check_notice(const char *table, const char *expected)
{
    put_file("in", table, 0600);
    struct inputs *inputs = start_inputs(&(struct inputs_options){.table = "in"});
    assert_string_equal(inputs_notice(inputs) ? inputs_notice(inputs) : "", expected);
    inputs_close(inputs);
}

static void guesses_are_told(void **state)
{
    check_notice("sep=,\n\n,\na,b\ntotal,1\nx,2\n", "");
    check_notice("Runs\n\na,b\n1,2\n",
                 "in: line 3 is taken as the header, and the text above is skipped");
    check_notice("a,b\nx,2\nTotal,2\n",
                 "in: the last row looks like a total, but runs like any other");
}

static void faults_name_line_and_cause(void **state)
{
    TABLE("a,b\r\n\"1\r\n\",2\r\n\r\n3,4,5\r\n",
          "!in: line 5: this row has 3 cells, but the header on line 1 has 2");
    TABLE("a,b\n1\n3,4\n", "!line 2: this row has 1 cell,");
    TABLE("a;b\n1,5;2;7\n3,5;4\n", "!line 2: this row has 3 cells");
    TABLE("\na,b, a\n1,2,3\n", "!line 2: two columns are named 'a'");
    TABLE(",a,b\n0,1,2\n", "!line 1: column 1 has an empty name, but holds '0' on line 2");
    TABLE("a,b\n1,2\na,b\n", "!line 3: this row repeats the header");
    TABLE("1,2.5\n3,4\n", "!line 1: this looks like values");
    TABLE("m, kg;h, m\n1,5;2,5\n", "!line 1: both commas and semicolons");
    TABLE("a,b\n1,\"x\n2,y\n", "!line 2: a quote opens here and is never closed");
    TABLE("\"a,b\n1,2\n", "!line 1: a quote opens here and is never closed");
    TABLE("a,b\n1,\"x\n2,\"y\"\n",
          "!line 2: a quote opens here and is not closed: the quote on line 3");
    TABLE("\"a\"x,b\np,q\nr,s\n", "!line 1: text follows a closing quote");
    TABLE("", "!the table is empty");
    TABLE("sep=,\n", "!the table is empty");
    TABLE("\n,,\n", "!the table is empty");
    TABLE(";;\na\nx\n", "[a]\n[x]\n");
}

static void binary_files_are_named(void **state)
{
    TABLE("\377\376a\0,\0", "!line 1: the file is UTF-16");
    TABLE("\376\377\0a", "!line 1: the file is UTF-16");
    TABLE("a\0,\0b\0", "!line 1: a NUL byte; the file is UTF-16 or not text");
    TABLE("PK\3\4\24\0", "!save the sheet as CSV");
    TABLE("\320\317\21\340\241\261", "!save the sheet as CSV");
    TABLE("\37\213\10\0", "!compressed");
}

static void json_keeps_its_spelling(void **state)
{
    TABLE("{\"a\":1e3,\"b\":12345678901234567890123,\"c\":-0.0,\"d\":1e999}",
          "[a][b][c][d]\n[1e3][12345678901234567890123][-0.0][1e999]\n");
    TABLE("{\"a\":true,\"b\":null,\"c\":[1.0, {\"x\":\"}\"}],\"\\u00e9\":\"\xc3\xa9\\n\\\"\"}",
          "[a][b][c][\xc3\xa9]\n[true][][[1.0, {\"x\":\"}\"}]][\xc3\xa9\n\"]\n");
}

static void json_faults_name_line_and_cause(void **state)
{
    TABLE("{\"a\":1,\"b\":2}\n\n{\"a\":1}\n", "!line 3: the key 'b' is not here, but is on line 1");
    TABLE("{\"a\":1}\n{\"a\":1,\"b\":2}\n", "!line 2: the key 'b' is here, but not on line 1");
    TABLE("{\"a\":1,\"a\":2}", "!two keys are named 'a'");
    TABLE("{\"\":1}", "!a key is empty");
    TABLE("{\"a\":\"\\u0000\"}", "!holds \\u0000");
    TABLE("{\"a\":007}", "!line 1: byte 6: invalid token");
    TABLE("{\"a\":1", "!expected ',' or '}'");
    TABLE("{\"a\" 1}", "!expected ':'");
    TABLE("{\"a\":1},\n", "!text follows the object");
    TABLE("[{\"a\":1}]", "!an array");
    TABLE("{\n\"a\":1\n}\n", "!one whole object on each line");
    CHECK("// runs\n{\"a\":1}\n", "!line 1: byte 1: expected '{'", .table = "in.jsonl");
}

/* Returns the transcript of `head`, then `count` times `piece`, then `tail`. */
static char *read_repeated(const char *head, const char *piece, size_t count, const char *tail)
{
    FILE *file = fopen("in", "w");
    assert_non_null(file);
    fputs(head, file);
    for (size_t i = 0; i < count; i++)
        fputs(piece, file);
    fputs(tail, file);
    assert_int_equal(fclose(file), 0);
    return read_all(&(struct inputs_options){.table = "in"});
}

static void a_file_is_checked_before_its_first_row(void **state)
{
    char *text = read_repeated("a,b\n", "1,2\n", 39998, "3\n");
    assert_int_equal(text[0], '!');
    check_transcript(text, "!line 40000:");
}

static void sizes_are_limited(void **state)
{
    char line[1025] = {0};
    memset(line, 'x', 1023);
    line[1023] = '\n';
    check_transcript(read_repeated("a,b\n1,2\n3,\"", line, INPUTS_MAX_ROW_BYTES / 1024 + 1, "\"\n"),
                     "!line 3: a quote opens here and is not closed within the limit of 16 MiB");
    check_transcript(read_repeated("a", ",", INPUTS_MAX_COLUMNS - 1, "\nx\n"), "[a]\n[x]\n");
    check_transcript(read_repeated("a", ",", INPUTS_MAX_COLUMNS, "\nx\n"),
                     "!line 1: more cells than the limit");
}

static void rows_come_as_they_arrive(void **state)
{
    struct reading reading;
    int fd = reading_open_fifo(&reading,
                               &(struct inputs_options){.table = "in", .placeholders = WORDS("a")});
    check_arrival(&reading, fd, "Runs\ra\r", "[a]\n");
    check_arrival(&reading, fd, "1\r\"2\r", "[a]\n[1]\n");
    check_arrival(&reading, fd, "\"\r", "[a]\n[1]\n[2\r]\n");
    close(fd);
    free(reading_close(&reading));

    const char *const starts[] = {"a;b\n1;2\n", "{\"a\":1,\"b\":2}\n"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        fd = reading_open_fifo(&reading, &(struct inputs_options){.table = "in"});
        check_arrival(&reading, fd, starts[i], "[a][b]\n[1][2]\n");
        close(fd);
        free(reading_close(&reading));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(dialects_give_the_same_rows),
        SANDBOXED(cells_are_as_typed),
        SANDBOXED(one_column_is_a_table),
        SANDBOXED(placeholders_find_the_header),
        SANDBOXED(guesses_are_told),
        SANDBOXED(faults_name_line_and_cause),
        SANDBOXED(binary_files_are_named),
        SANDBOXED(json_keeps_its_spelling),
        SANDBOXED(json_faults_name_line_and_cause),
        SANDBOXED(a_file_is_checked_before_its_first_row),
        SANDBOXED(sizes_are_limited),
        SANDBOXED(rows_come_as_they_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
