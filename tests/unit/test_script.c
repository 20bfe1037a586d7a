/* Scripts, run by real shells: a value arrives unchanged wherever its placeholder stands. */
#include "tests/unit/command_fixture.h"

#include "common/alloc.h"
#include "common/spawn.h"
#include "common/util.h"

#define ROUNDS 200
#define SCRIPT(text, ...) TEMPLATE(WORDS(text), .shell = true, __VA_ARGS__)

/* bash is /bin/sh on many clusters. */
static const char *const shells[] = {"/bin/sh", "/bin/bash"};

/* Whether it succeeds, and prints `expected`. Adds to `variables`. */
static bool prints(const char *shell, char *const *arguments, struct strings *variables,
                   const char *expected)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    strings_add(variables, must_strdup("PATH=/usr/bin:/bin"));
    strings_add(variables, must_strdup("LC_ALL=C.UTF-8"));
    pid_t child;
    const struct spawn spawn = {shell, arguments, variables->items, .fds = {0, ends[1], ends[1]}};
    assert_int_equal(spawn_child(&spawn, &child, NULL), 0);
    close(ends[1]);
    struct string seen = {0};
    char piece[4096];
    for (ssize_t got; (got = read(ends[0], piece, sizeof piece)) > 0;)
        string_add(&seen, piece, (size_t)got);
    close(ends[0]);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    char *text = string_take(&seen);
    const bool same = status == 0 && strcmp(text, expected) == 0;
    free(text);
    return same;
}

static bool script_prints(const char *shell, char *script, const char *expected)
{
    struct strings variables = {0};
    const bool same = prints(shell, LIST("sh", "-c", script), &variables, expected);
    strings_free(&variables);
    return same;
}

/* Of the script as it is run, and as it is described. */
static void expect_from(const char *shell, const Command__Template *template, char *const *values,
                        const char *expected)
{
    struct invocation invocation = expanded(template, values);
    char *text = described(template, values);
    if (!prints(shell, invocation.arguments.items, &invocation.variables, expected))
        fail_msg("%s ran\n%s\nand did not print\n%s", shell, invocation.arguments.items[2],
                 expected);
    if (!script_prints(shell, text, expected))
        fail_msg("%s ran the description\n%s\nand did not print\n%s", shell, text, expected);
    assert_false(exists("ran"));
    invocation_fini(&invocation);
    free(text);
}

static void expect_output(const Command__Template *template, char *const *values,
                          const char *expected)
{
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (exists(shells[i]))
            expect_from(shells[i], template, values, expected);
}

/* A piece of script, and the text that the shell should make of it, placeholders and all. */
struct sample {
    struct string code, text;
};

static unsigned short dice[3] = {1, 2, 3};

static size_t roll(size_t sides)
{
    return (size_t)nrand48(dice) % sides;
}

static char *hostile_value(void)
{
    static const char *const bits[] = {
        " ",    "  ",      "'",      "\"",    "\\",         "\n",       "\t",
        "*",    "$(>ran)", "`>ran`", ";",     "&",          "{a}",      "$x",
        "${x}", "\xff",    "\xc3",   "é",     ")",          "\nE\n",    "-n",
        "#",    "~",       "word",   ">ran ", "a[$(>ran)]", "';>ran;'", "\";>ran;\"",
    };
    struct string value = {0};
    for (size_t count = roll(5); count > 0; count--)
        string_add_text(&value, bits[roll(COUNT_OF(bits))]);
    return string_take(&value);
}

static void add(struct sample *sample, const char *code, const char *text)
{
    string_add_text(&sample->code, code);
    string_add_text(&sample->text, text);
}

static void add_placeholder(struct sample *sample)
{
    static const char *const names[] = {"{a}", "{b}", "{#}"};
    const char *name = names[roll(COUNT_OF(names))];
    add(sample, name, name);
}

/* `depth` is how many substitutions may yet nest; below zero, only in backquotes. */
static void add_word(struct sample *sample, int depth);

/* It prints a dot last, since a substitution drops newlines at the end. */
static void add_printer(struct sample *sample, int depth, bool in_backquotes)
{
    static const char *const around[][2] = {
        {"", ""},
        {" ( ", " ) "},
        {"case x in y) ;; x|z) ", ";; esac"},
        {"case x in (x) ", "\nesac"},
        {"f() { ", "; }; f 1 2"},
        {"if true; then ", "; fi"},
        {": ${x:-')'} $((1 + (2))) 2>&1; ", " # it's {a} \"\n"},
    };
    if (!in_backquotes && roll(5) == 0) {
        add(sample, "cat <<-E\n'\"", "'\"");
        add_placeholder(sample);
        add(sample, "\\$\".\n\tE\n", "$\".");
        return;
    }
    const char *const *pair = around[roll(COUNT_OF(around))];
    add(sample, pair[0], "");
    add(sample, "printf '%s|' ", "");
    add_word(sample, depth);
    add(sample, " .", "|.|");
    add(sample, pair[1], "");
}

static void add_backquotes(struct sample *sample, int depth)
{
    struct sample inner = {0};
    /* bash 5.2 misreads some quotes in a $(...) between backquotes. */
    add_printer(&inner, -depth, true);
    add(sample, "`", inner.text.data);
    for (const char *at = inner.code.data; *at; at++) {
        add(sample, strchr("`\\\"", *at) ? "\\" : "", "");
        string_add(&sample->code, at, 1);
    }
    add(sample, "`", "");
    string_fini(&inner.code);
    string_fini(&inner.text);
}

static void add_in_double_quotes(struct sample *sample, int depth)
{
    switch (roll(depth > 0 ? 7 : depth < 0 ? 5 : 4)) {
    case 0:
        add(sample, "' \\\" \\\\#)", "' \" \\#)");
        break;
    case 1:
        add(sample, "$unset", "");
        /* fall through */
    case 2:
    case 3:
        add_placeholder(sample);
        break;
    case 4:
        add_backquotes(sample, abs(depth) - 1);
        break;
    default:
        add(sample, "$(", "");
        add_printer(sample, depth - 1, false);
        add(sample, ")", "");
    }
}

static void add_word(struct sample *sample, int depth)
{
    for (size_t parts = 1 + roll(3); parts > 0; parts--) {
        const size_t kind = roll(6);
        if (kind == 0) {
            add(sample, "\\'x#\\\"\\ ", "'x#\" ");
        } else if (kind == 1) {
            add_placeholder(sample);
        } else if (kind == 2) {
            add(sample, "'\" $(\\", "\" $(\\");
            add_placeholder(sample);
            add(sample, "'", "");
        } else {
            add(sample, "\"", "");
            for (size_t count = 1 + roll(2); count > 0; count--)
                add_in_double_quotes(sample, depth);
            add(sample, "\"", "");
        }
    }
}

/* bash 5.2 loses its way in some of these scripts as they stand, and is excused from those. */
static void random_scripts_keep_hostile_values(void **state)
{
    put_file("what-a-star-would-match", "", 0600);
    int excused = 0;
    for (int round = 0; round < ROUNDS; round++) {
        char *values[] = {hostile_value(), hostile_value(), NULL};
        struct sample sample = {0};
        add(&sample, "printf '%s|' ", "");
        add_word(&sample, 3);
        add(&sample, "", "|");
        struct invocation plain =
            expanded(TEMPLATE(WORDS(sample.text.data), COLUMNS("a", "b")), values);
        for (size_t i = 0; i < COUNT_OF(shells) && exists(shells[i]); i++) {
            if (script_prints(shells[i], sample.code.data, sample.text.data))
                expect_from(shells[i], SCRIPT(sample.code.data, COLUMNS("a", "b")), values,
                            plain.arguments.items[0]);
            else
                excused++;
        }
        invocation_fini(&plain);
        string_fini(&sample.code);
        string_fini(&sample.text);
        free(values[0]);
        free(values[1]);
    }
    assert_in_range(excused, 0, ROUNDS / 10);
}

/* Whatever the syntax, it is read to its end, and only digits are ever put into the code. */
static void no_value_enters_the_code(void **state)
{
    static const char *const bits[] = {"'",  "\"", "`",  "\\", "$(", "(", ")",  "$((",   "${",
                                       "}",  "<<", "E",  "\n", " ",  "#", "$'", "case ", ">",
                                       "$[", "]",  "{}", "{}", "$",  ";", "{#}"};
    int accepted = 0;
    for (int round = 0; round < 50000; round++) {
        struct string code = {0};
        for (size_t count = 1 + roll(12); count > 0; count--)
            string_add_text(&code, bits[roll(COUNT_OF(bits))]);
        struct command *command;
        struct invocation invocation;
        if (command_create(SCRIPT(code.data, .lines = 1), &command, NULL) == 0) {
            assert_int_equal(command_expand(command, 0, (struct bytes){"@", 2}, &invocation, NULL),
                             0);
            assert_null(strchr(invocation.arguments.items[2], '@'));
            accepted++;
            invocation_fini(&invocation);
            command_destroy(command);
        }
        string_fini(&code);
    }
    assert_true(accepted > 10000);
}

static void several_lines_are_several_words(void **state)
{
    expect_output(SCRIPT("printf '[%s]' {} '<{}>' \"{/}\"", .lines = 3), LIST("a b", "d/*"),
                  "[a b][d/*][<a b][d/*>][a b][*]");
    expect_output(TEMPLATE(WORDS("printf", "'[%s]' \n"), .shell = true, .lines = 2), LIST("", "'"),
                  "[][']");
}

static void numbers_stand_anywhere(void **state)
{
    expect_output(SCRIPT("echo $(({index} * 2)) ${x:-{#}}; cat <<'E'\n{#}\nE"), LIST(NULL),
                  "14 8\n8\n");
    expect_output(SCRIPT("echo {#}>f; cat f"), LIST(NULL), "8\n");
    expect_output(SCRIPT("echo $(($(printf %s {} | wc -c) + 1))", .lines = 1), LIST("a  b"), "5\n");
}

static void a_listed_command_keeps_its_braces(void **state)
{
    expect_output(TEMPLATE(.commands = true, .lines = 1), LIST("echo {} {1} {x} {#} {{#}} ${#}"),
                  "{} {1} {x} 8 {#} 0\n");
}

static void unsafe_places_are_refused(void **state)
{
    static char *const rows[][2] = {
        {"echo $((1 + ({})))", "inside arithmetic"},
        {"echo \"$((\"{}\"))\"", "inside arithmetic"},
        {"echo `echo \\$(({}))`", "inside arithmetic"},
        {"echo $[{}]", "inside arithmetic"},
        {"if (({} > 1)); then :; fi", "arithmetic to some shells"},
        {"echo ${x:{}}", "inside ${...}"},
        {"cat <<'E'\n{}\nE", "quoted here-document"},
        {"cat <<A <<\\B\nA\n{}\nB", "quoted here-document"},
        {"cat <<E\n$(({}))\nE", "inside arithmetic"},
        {"cat <<{}", "name of a here-document"},
        {"echo $'{}'", "inside $'...'"},
        {"echo \\{}", "after a backslash"},
        {"echo \"`echo \\\\\\{}`\"", "after a backslash"},
        {"echo \"`echo \\\\\\\\\\{}`\"", "after a backslash"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_refusal(SCRIPT(rows[i][0], .lines = 1), rows[i][1]);
}

static void an_appended_value_is_never_the_command(void **state)
{
    static char *const scripts[] = {"date;", "date |", "true &&",    "x=1",          "2>log",
                                    "ls #",  "echo '", "if a; then", "cat <<E\nx\nE"};
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        expect_refusal(SCRIPT(scripts[i], .lines = 1), "write {} where the value belongs");
}

static void deep_nesting_is_refused(void **state)
{
    struct string code = {0};
    for (int i = 0; i < 100000; i++)
        string_add_text(&code, "\"$(");
    string_add_text(&code, "{}");
    expect_refusal(SCRIPT(code.data, .lines = 1), "nested so deeply");
    string_fini(&code);
}

static void words_that_may_be_files(void **state)
{
    struct invocation invocation =
        expanded(SCRIPT("python 'my fit.py' $x \"{}\" <in 2>>log | ./tidy >{.}.out", .lines = 1),
                 LIST("a.b"));
    expect_strings(&invocation.mentioned, LIST("my fit.py", "a.b", "in", "./tidy", "a.out"));
    invocation_fini(&invocation);
}

static void descriptions_show_values_in_place(void **state)
{
    char *text = described(SCRIPT("gzip <{} >\"{}.gz\" && echo `wc {}`", .lines = 1), LIST("a $b"));
    assert_string_equal(
        text, "INSPAN_3='a $b'; gzip <'a $b' >\"a \\$b.gz\" && echo `wc \"${INSPAN_3}\"`");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(random_scripts_keep_hostile_values),
        cmocka_unit_test(no_value_enters_the_code),
        SANDBOXED(several_lines_are_several_words),
        SANDBOXED(numbers_stand_anywhere),
        SANDBOXED(a_listed_command_keeps_its_braces),
        cmocka_unit_test(unsafe_places_are_refused),
        cmocka_unit_test(an_appended_value_is_never_the_command),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(words_that_may_be_files),
        cmocka_unit_test(descriptions_show_values_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
