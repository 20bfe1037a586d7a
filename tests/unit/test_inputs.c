/* Lines, commands, arrays and sweeps, and how inputs stream. */
#include "tests/unit/test_inputs.h"

#include <uv.h>

#define LINES(literal, expected) CHECK(literal, expected, .lines = "in")
#define ARRAY(text, expected) CHECK_OPTIONS(expected, .array = (text))
#define SWEEP(text, expected) CHECK_OPTIONS(expected, .sweeps = WORDS(text))

static void lines_are_as_typed(void **state)
{
    LINES(" a \n\"b\" $(c) {}\n#\xff\\\nd\re\n", "< a >\n<\"b\" $(c) {}>\n<#\xff\\>\n<d\re>\n");
    LINES("", "");
    LINES("a\nb", "<a>\n<b>\n");
    LINES("\357\273\277a\r\nb\r\n", "<a>\n<b>\n");
    LINES("a\rb\r", "<a>\n<b>\n");
    LINES("\n\r\na\n \t\nb\n\n", "<a>\n<b>\n");
}

static void nuls_need_the_option(void **state)
{
    LINES("a\nb\0c\0", "!in: line 2: a NUL byte; pass -0");
    CHECK("\357\273\277a\r\n\0\0 \0b", "<\357\273\277a\r\n>\n<>\n< >\n<b>\n", .lines = "in",
          .null_separated = true);
}

static void commands_skip_comments(void **state)
{
    CHECK("#!/bin/sh\r\n\n  # no\n echo a # b\r\n\t\nls", "< echo a # b>\n<ls>\n",
          .commands = "in");
    CHECK("# no\0# first\nls\0\0", "<# first\nls>\n", .commands = "in", .null_separated = true);
}

static void groups_take_several_items(void **state)
{
    CHECK("a\nb\n\nc\n", "<a><b>\n<c>\n", .lines = "in", .group = 2);
    CHECK_OPTIONS("[s]\n<1><2>[a]\n<1><2>[b]\n<3><4>[a]\n<3><4>[b]\n", .array = "1-4", .group = 2,
                  .sweeps = WORDS("s=a,b"));
}

static void arrays_count(void **state)
{
    ARRAY("1-6:2,200, 0", "<1>\n<3>\n<5>\n<200>\n<0>\n");
    ARRAY("008-10,9-010,099-100:7", "<008>\n<009>\n<010>\n<009>\n<010>\n<099>\n");
    ARRAY("0-10:5", "<0>\n<5>\n<10>\n");
    ARRAY("9999999999999999999-9999999999999999999:9999999999999999999", "<9999999999999999999>\n");
    ARRAY("1,5-1", "!'5-1': a range must not count down");
    ARRAY("1-5:0", "!step must not be 0");
    ARRAY("1-9%2", "!--limit");
    ARRAY("10000000000000000000", "!at most 19 digits");
    for (const char *const *text = WORDS("", "1,", "1-", "-1", "1..5", "1:2", "1.5", "1 2"); *text;
         text++)
        ARRAY(*text, "!as in 1-100:2,200");
}

static void sweeps_step_exactly(void **state)
{
    SWEEP("x=0:0.4:0.1", "[x]\n[0]\n[0.1]\n[0.2]\n[0.3]\n[0.4]\n");
    SWEEP("x=1:-1:-.75", "[x]\n[1]\n[0.25]\n[-0.5]\n");
    SWEEP("x=1e-3:3E-3:+1e-3,7", "[x]\n[0.001]\n[0.002]\n[0.003]\n[7]\n");
    SWEEP("x=1e2:2e2:1e2", "[x]\n[100]\n[200]\n");
    SWEEP("x=-1e-20:0:1e-20", "[x]\n[-0.00000000000000000001]\n[0]\n");
    SWEEP("x=5:5:1", "[x]\n[5]\n");
    SWEEP("x=0:1:0", "!is 0");
    SWEEP("x=1:0:1", "!leads away");
    SWEEP("x=0:0.25:1", "!past the end");
    SWEEP("x=1:10", "!needs a step");
    SWEEP("x=0:1e18:1", "!18 significant digits");
    SWEEP("x=0:1:1e-99999999999999999999", "!18 significant digits");
}

static void sweeps_keep_text(void **state)
{
    SWEEP("a b=007,1.10,, c,k=v", "[a b]\n[007]\n[1.10]\n[]\n[ c]\n[k=v]\n");
    SWEEP("x=file:///a:1,1:2:3:4,a\\,b,\\d\\", "[x]\n[file:///a:1]\n[1:2:3:4]\n[a,b]\n[\\d\\]\n");
    SWEEP("x=12:30:00", "!write '12\\:30:00'");
    SWEEP("x=12\\:30:00", "[x]\n[12:30:00]\n");
}

static void sweeps_combine(void **state)
{
    CHECK_OPTIONS("\n", 0);
    CHECK_OPTIONS("[a][b]\n[x][1]\n[x][2]\n[y][1]\n[y][2]\n", .sweeps = WORDS("a=x,y", "b=1:2:1"));
    CHECK("p\nq\n", "[s]\n<p>[1]\n<p>[2]\n<q>[1]\n<q>[2]\n", .lines = "in",
          .sweeps = WORDS("s=1,2"));
    CHECK("Runs\na,b\n1,2\n", "[a][b][s]\n[1][2][x]\n[1][2][y]\n", .table = "in",
          .sweeps = WORDS("s=x,y"));
    CHECK("a,b\n1,2\n", "!both a column and a --sweep are named 'b'", .table = "in",
          .sweeps = WORDS("b=1"));
}

static void bad_options_are_refused(void **state)
{
    CHECK_OPTIONS("!--sweep a is given twice", .sweeps = WORDS("a=1", "b=1", "a=2"));
    SWEEP("a", "!expected NAME=");
    SWEEP("=1", "!expected NAME=");
    SWEEP("a=", "!expected NAME=");
    SWEEP("{a}=1", "!no braces");
    CHECK_OPTIONS("!--lines and --array", .lines = "-", .array = "1");
    CHECK_OPTIONS("!-0 needs", .array = "1", .null_separated = true);
    CHECK_OPTIONS("!-n needs", .table = "in", .group = 2);
    CHECK_OPTIONS("!-n may be at most", .array = "1", .group = INPUTS_MAX_GROUP + 1);
    CHECK_OPTIONS("!cannot read no\\x1b: No such file", .lines = "no\033");
    CHECK_OPTIONS("!cannot read .: Is a directory", .table = ".");
}

static int64_t total_of(const struct inputs_options *options)
{
    struct inputs *inputs = start_inputs(options);
    uint64_t total;
    const bool known = inputs_total(inputs, &total);
    inputs_close(inputs);
    return known ? (int64_t)total : -1;
}

#define TOTAL(expected, ...)                                                                       \
    assert_int_equal(total_of(&(struct inputs_options){__VA_ARGS__}), expected)

static void totals_are_exact_or_unknown(void **state)
{
    put_file("in", "a\n\nb\nc", 0600);
    TOTAL(1, 0);
    TOTAL(3, .lines = "in");
    TOTAL(2, .table = "in");
    TOTAL(10, .lines = "in", .group = 2, .sweeps = WORDS("x=0:1:0.25"));
    TOTAL(1000000000000000000, .array = "1-1000000000", .sweeps = WORDS("x=1:1e9:1"));
    TOTAL(-1, .sweeps = WORDS("x=1:1e9:1", "y=1:1e9:1", "z=1:1e9:1"));
    TOTAL(-1, .array = "0-9999999999999999999,0-9999999999999999999");
    TOTAL(-1, .lines = "/dev/null");
}

static void a_changed_file_is_noticed(void **state)
{
    const char *const changes[][2] = {
        {"a\nb\nmore\n", "<a>\n<b>\n"},
        {"a\n", "!in changed while it was being read"},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        put_file("in", "a\nb\n", 0600);
        struct reading reading;
        reading_open(&reading, &(struct inputs_options){.lines = "in"});
        assert_int_equal(reading_step(&reading), INPUTS_READY);
        put_file("in", changes[i][0], 0600);
        check_transcript(reading_close(&reading), changes[i][1]);
    }
}

static void long_lines_are_limited(void **state)
{
    const size_t size = INPUTS_MAX_ROW_BYTES;
    char *bytes = memset(test_malloc(size + 3), 'x', size + 3);
    struct inputs_options options = {.lines = "in"};
    char *text = read_file(&options, bytes, size);
    assert_int_equal(strlen(text), size + strlen("<>\n"));
    free(text);
    check_transcript(read_file(&options, bytes, size + 1),
                     "!line 1: longer than the limit of 16 MiB");
    bytes[size / 2] = '\n';
    options.group = 2;
    check_transcript(read_file(&options, bytes, size + 3), "!-n 2: the values of one package");
    test_free(bytes);
}

static void lines_come_as_they_arrive(void **state)
{
    struct reading reading;
    const int fd = reading_open_fifo(&reading, &(struct inputs_options){.lines = "in"});
    check_arrival(&reading, fd, "a\nb", "<a>\n");
    check_arrival(&reading, fd, "c\r\n", "<a>\n<bc>\n");
    close(fd);
    check_transcript(reading_close(&reading), "<a>\n<bc>\n");
}

static void endless_blank_lines_leave_the_caller_its_turn(void **state)
{
    struct reading reading;
    const int fd = reading_open_fifo(&reading, &(struct inputs_options){.lines = "in"});
    char blanks[PIPE_BUF];
    memset(blanks, '\n', sizeof blanks);
    if (fcntl(fd, F_SETPIPE_SZ, MIB) < 0)
        skip();
    for (size_t i = 0; i < MIB / sizeof blanks; i++)
        assert_int_equal(write(fd, blanks, sizeof blanks), sizeof blanks);
    assert_int_equal(reading_step(&reading), INPUTS_WAIT);
    assert_int_equal(poll(&(struct pollfd){inputs_descriptor(reading.inputs), POLLIN}, 1, 0), 1);
    close(fd);
    check_transcript(reading_close(&reading), "");
}

static void on_readable(uv_poll_t *handle, int status, int events)
{
    reading_drain(handle->data);
    uv_close((uv_handle_t *)handle, NULL);
}

static void check_standard_input(int reader, int writer)
{
    const int saved = dup(STDIN_FILENO);
    dup2(reader, STDIN_FILENO);
    struct reading reading;
    reading_open(&reading, &(struct inputs_options){.lines = "-"});
    assert_string_equal(reading_drain(&reading), "");

    uv_loop_t loop;
    uv_poll_t handle = {.data = &reading};
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_int_equal(uv_poll_init(&loop, &handle, inputs_descriptor(reading.inputs)), 0);
    uv_poll_start(&handle, UV_READABLE, on_readable);
    assert_int_equal(write(writer, "a\n", 2), 2);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    assert_int_equal(reading.status, INPUTS_WAIT);
    assert_int_equal(fcntl(reader, F_GETFL) & O_NONBLOCK, 0);

    reading.status = INPUTS_END;
    check_transcript(reading_close(&reading), "<a>\n");
    assert_int_equal(dup2(saved, STDIN_FILENO), STDIN_FILENO);
    close(saved);
    close(reader);
    close(writer);
}

static void libuv_leaves_standard_input_blocking(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    check_standard_input(ends[0], ends[1]);

    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(terminal >= 0 && unlockpt(terminal) == 0);
    check_standard_input(open(ptsname(terminal), O_RDONLY | O_NOCTTY), terminal);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(lines_are_as_typed),
        SANDBOXED(nuls_need_the_option),
        SANDBOXED(commands_skip_comments),
        SANDBOXED(groups_take_several_items),
        SANDBOXED(arrays_count),
        SANDBOXED(sweeps_step_exactly),
        SANDBOXED(sweeps_keep_text),
        SANDBOXED(sweeps_combine),
        SANDBOXED(bad_options_are_refused),
        SANDBOXED(totals_are_exact_or_unknown),
        SANDBOXED(a_changed_file_is_noticed),
        SANDBOXED(long_lines_are_limited),
        SANDBOXED(lines_come_as_they_arrive),
        SANDBOXED(endless_blank_lines_leave_the_caller_its_turn),
        SANDBOXED(libuv_leaves_standard_input_blocking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
