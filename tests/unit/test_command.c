/* Templates, packages and placeholders without a shell; and that their stored forms stay put. */
#include "tests/unit/command_fixture.h"

#include "common/alloc.h"
#include "proto/command/result.h"
#include "proto/command/values.h"
#include "proto/frame.h"

static void expect_arguments(const Command__Template *template, char *const *values,
                             char *const *expected)
{
    struct invocation invocation = expanded(template, values);
    expect_strings(&invocation.arguments, expected);
    invocation_fini(&invocation);
}

/* The expected parts are what GNU parallel 20221122 gives. */
static void parts_of_a_line(void **state)
{
    static char *const rows[][6] = {
        {"a.b/c", "a.b/c", "c", "a.b", "c"},
        {".rc", "", ".rc", ".", ""},
        {"a/.rc", "a/", ".rc", "a", ""},
        {"a.", "a", "a.", ".", "a"},
        {"a/b/", "a/b/", "", "a", ""},
        {"/", "/", "", "/", ""},
        {"/a", "/a", "a", "/", "a"},
        {"a//b", "a//b", "b", "a", "b"},
        {"", "", "", ".", ""},
        {"a.b.c", "a.b", "a.b.c", ".", "a.b"},
        {"//", "//", "", "/", ""},
        {"a.b/", "a.b/", "", ".", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_arguments(TEMPLATE(WORDS("{}", "{.}", "{/}", "{//}", "{/.}"), .lines = 1),
                         LIST(rows[i][0]), rows[i]);
}

static void lines_go_last_without_a_placeholder(void **state)
{
    expect_arguments(TEMPLATE(WORDS("ls", "-l"), .lines = 3), LIST("a b", ""),
                     LIST("ls", "-l", "a b", ""));
    expect_arguments(TEMPLATE(WORDS("ls"), .lines = 1, .output = "{}.out"), LIST("a"),
                     LIST("ls", "a"));
    expect_arguments(TEMPLATE(WORDS("sim", "{#}"), .lines = 1), LIST("a"), LIST("sim", "8"));
    expect_arguments(TEMPLATE(WORDS("sim"), COLUMNS("x")), LIST("a"), LIST("sim"));
}

static void several_lines_are_several_words(void **state)
{
    expect_arguments(TEMPLATE(WORDS("cp", "{}", "<{/}>", "{x}"), COLUMNS("x"), .lines = 2),
                     LIST("to", "d/1", "d/2"), LIST("cp", "d/1", "d/2", "<1", "2>", "to"));
}

static void columns_win_and_values_are_not_read_again(void **state)
{
    expect_arguments(TEMPLATE(WORDS("{learning rate}:{index}:{#}", "{1}", "{a{b}}"),
                              COLUMNS("learning rate", "index", "1", "a{b}")),
                     LIST("{index}", "{#}", "\xff\n", "007"),
                     LIST("{index}:{#}:8", "\xff\n", "007"));
}

static void other_braces_are_left_alone(void **state)
{
#define OTHERS "{print $1}", "${HOME}", "${x}", "${#}", "${1}", "{a,b}", "{1..3}", "x\\{3\\}", "{"
    expect_arguments(TEMPLATE(WORDS(OTHERS, "}", "{print x}", "{\"k\": {x}}"), COLUMNS("x")),
                     LIST("5"), LIST(OTHERS, "}", "{print x}", "{\"k\": 5}"));
    expect_arguments(TEMPLATE(WORDS("{print}", "{{name}}", "{{.Id}}")), LIST(NULL),
                     LIST("{print}", "{{name}}", "{{.Id}}"));
}

static void double_braces_escape(void **state)
{
    expect_arguments(
        TEMPLATE(WORDS("{{x}}", "{{print}}", "{{}}", "{{index}}", "a{{3}}", "{{x} "), COLUMNS("x")),
        LIST("5"), LIST("{x}", "{print}", "{}", "{index}", "a{3}", "{5 "));
}

static void mistakes_are_refused(void **state)
{
    expect_refusal(TEMPLATE(WORDS("a", "--n={rtae}"), COLUMNS("rate", "n")),
                   "{rtae} is not a column (write {{rtae}} to keep the braces); the columns are "
                   "{rate}, {n}");
    expect_refusal(TEMPLATE(WORDS("{Learning rat}"), COLUMNS("learning rate")), "not a column");
    expect_refusal(TEMPLATE(WORDS("a"), COLUMNS("x"), .workdir = "{y}"), "{y} is not a column");
    static char *const foreign[] = {"{%}", "{1}", "{2/.}", "{-1}", "{= s/a/b/ =}", "{..}", "{##}"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        expect_refusal(TEMPLATE(WORDS("a", foreign[i]), .lines = 1), "GNU parallel");
    expect_refusal(TEMPLATE(WORDS("a", "{/}"), COLUMNS("x")), "{/} stands for a line");
    expect_refusal(TEMPLATE(.lines = 1), "no command");
    expect_refusal(TEMPLATE(WORDS("a"), .lines = 1, .commands = true), "--commands");
    expect_refusal(TEMPLATE(WORDS("a"), .lines = 2, .output = "{}.out"), "with -n");
    expect_refusal(TEMPLATE(WORDS("a"), .lines = 1, .output = "out"), "the same file");
}

static void what_a_template_depends_on(void **state)
{
    assert_true(template_wants_lines(TEMPLATE(WORDS("a", "{%}", "x{/.}"))));
    assert_true(template_wants_lines(TEMPLATE(WORDS("a"), .output = "{}.out")));
    assert_false(template_wants_lines(TEMPLATE(WORDS("a", "{{}}", "${}", "{index}"))));
    const struct {
        const Command__Template *template;
        const char *line, *program;
        bool uses_index;
    } cases[] = {
        {TEMPLATE(WORDS("a", "{}"), .lines = 1), "{#}", "a", false},
        {TEMPLATE(WORDS("{}", "{seed}"), .lines = 1), "", NULL, true},
        {TEMPLATE(WORDS("a"), .lines = 1, .shell = true, .workdir = "{#}"), "", "/bin/sh", true},
        {TEMPLATE(WORDS("./{{index}}", "{index}"), COLUMNS("index")), "", "./{index}", false},
        {TEMPLATE(.lines = 1, .commands = true), "echo {#}", "/bin/sh", true},
        {TEMPLATE(.lines = 1, .commands = true), "echo ${#} {}", "/bin/sh", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct command *command = checked(cases[i].template);
        const struct bytes package = {cases[i].line, strlen(cases[i].line) + 1};
        assert_int_equal(command_uses_index(command, package), cases[i].uses_index);
        const char *program = command_program(command);
        assert_string_equal(program ? program : "-", cases[i].program ? cases[i].program : "-");
        command_destroy(command);
    }
}

static void paths_are_as_typed(void **state)
{
    struct invocation invocation =
        expanded(TEMPLATE(WORDS("a", "-i", "{}"), .lines = 1, .workdir = "{//}",
                          .output = "{.} {#}", .depends = LIST("{/}.idx"), .n_depends = 1),
                 LIST("../$d/f.gz"));
    assert_string_equal(invocation.workdir, "../$d");
    assert_string_equal(invocation.output, "../$d/f 8");
    expect_strings(&invocation.depends, LIST("f.gz.idx"));
    expect_strings(&invocation.mentioned, LIST("-i", "../$d/f.gz"));
    invocation_fini(&invocation);
}

static void packages_that_do_not_fit(void **state)
{
    struct string package = {0};
    assert_false(package_add(&package, "a\0b", 3));
    struct command *command =
        checked(TEMPLATE(WORDS("a"), COLUMNS("x"), .lines = 1, .output = "{}"));
    const struct bytes misfits[] = {{"", 0}, {"x", 2}, {"x\0y", 3}, {"x\0y\0z", 6}, {"x\0", 3}};
    struct invocation invocation;
    for (size_t i = 0; i < COUNT_OF(misfits); i++)
        assert_int_equal(command_expand(command, 0, misfits[i], &invocation, NULL), INSPAN_EINVAL);
    command_destroy(command);
}

static void descriptions_are_quoted(void **state)
{
    char *text =
        described(TEMPLATE(WORDS("ls", "-l"), .lines = 4), LIST("a.txt", "it's", "", "$x"));
    assert_string_equal(text, "ls -l a.txt 'it'\\''s' '' '$x'");
    free(text);
}

static int compare_seeds(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

static void seeds_are_distinct_and_small(void **state)
{
    const size_t count = 300000; /* random numbers of 31 bits would collide about 20 times */
    uint64_t *seeds = must_alloc(count, sizeof *seeds);
    for (size_t i = 0; i < count; i++) {
        seeds[i] = command_seed(42, i);
        assert_in_range(seeds[i], 1, INT32_MAX);
    }
    qsort(seeds, count, sizeof *seeds, compare_seeds);
    for (size_t i = 1; i < count; i++)
        assert_int_not_equal(seeds[i - 1], seeds[i]);
    free(seeds);
    assert_int_not_equal(command_seed(42, INT32_MAX), command_seed(42, 0));
}

static void stored_forms_do_not_change(void **state)
{
    assert_int_equal(command_seed(0, 0), 2017005413);
    assert_int_equal(command_seed(42, 1000), 651511199);
    struct string package = package_of(LIST("a", "", "bc"));
    assert_int_equal(package.size, 6);
    assert_memory_equal(package.data, "a\0\0bc", 6);
    string_fini(&package);

    static const char stored[] = "\x0a\x01w\x12\x01x\x18\x02\x20\x01\x30\x09\x42\x03{x}";
    const Command__Template *template =
        TEMPLATE(WORDS("w"), COLUMNS("x"), .lines = 2, .shell = true, .seed = 9, .workdir = "",
                 .output = "{x}");
    struct slice packed = message_pack(&template->base);
    assert_int_equal(packed.size, sizeof stored - 1);
    assert_memory_equal(packed.data, stored, packed.size);
    slice_release(&packed);
}

static void a_later_template_is_refused(void **state)
{
    struct command *command;
    inspan_error error;
    assert_int_equal(command_load((struct bytes){"\x0a\x01w\xf8\x07\x01", 6}, &command, &error),
                     INSPAN_EINVAL);
    assert_non_null(strstr(error.message, "later version"));
    assert_int_equal(command_load((struct bytes){"\x0a\x05w", 3}, &command, NULL), INSPAN_EINVAL);
}

static void stamps_notice_changes(void **state)
{
    Command__Stamp file, absent;
    put_file("file", "one", 0600);
    assert_true(stamp_take(AT_FDCWD, "file", &file));
    assert_false(stamp_take(AT_FDCWD, "absent", &absent));
    const Command__Result result = {.n_stamps = 2, .stamps = (Command__Stamp *[]){&file, &absent}};
    assert_null(result_changed_file(&result, AT_FDCWD));
    put_file("absent", "", 0600);
    assert_ptr_equal(result_changed_file(&result, AT_FDCWD), &absent);
    const struct timespec earlier = {file.modified_s - 1, file.modified_ns};
    assert_int_equal(utimensat(AT_FDCWD, "file", (struct timespec[]){earlier, earlier}, 0), 0);
    assert_ptr_equal(result_changed_file(&result, AT_FDCWD), &file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_of_a_line),
        cmocka_unit_test(lines_go_last_without_a_placeholder),
        cmocka_unit_test(several_lines_are_several_words),
        cmocka_unit_test(columns_win_and_values_are_not_read_again),
        cmocka_unit_test(other_braces_are_left_alone),
        cmocka_unit_test(double_braces_escape),
        cmocka_unit_test(mistakes_are_refused),
        cmocka_unit_test(what_a_template_depends_on),
        cmocka_unit_test(paths_are_as_typed),
        cmocka_unit_test(packages_that_do_not_fit),
        cmocka_unit_test(descriptions_are_quoted),
        cmocka_unit_test(seeds_are_distinct_and_small),
        cmocka_unit_test(stored_forms_do_not_change),
        cmocka_unit_test(a_later_template_is_refused),
        SANDBOXED(stamps_notice_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
