/* Templates and packages, written as briefly as a command line. */
#pragma once

#include "tests/unit/sandbox.h"

#include "proto/command/command.h"

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})
#define LIST_SIZE(...) (sizeof LIST(__VA_ARGS__) / sizeof(char *) - 1)
#define WORDS(...) .words = LIST(__VA_ARGS__), .n_words = LIST_SIZE(__VA_ARGS__)
#define COLUMNS(...) .columns = LIST(__VA_ARGS__), .n_columns = LIST_SIZE(__VA_ARGS__)
#define TEMPLATE(...)                                                                              \
    (&(Command__Template){PROTOBUF_C_MESSAGE_INIT(&command__template__descriptor), __VA_ARGS__})

static inline struct command *checked(const Command__Template *template)
{
    struct command *command = NULL;
    inspan_error error;
    if (command_create(template, &command, &error) != 0)
        fail_msg("%s: %s", template->n_words ? template->words[0] : "", error.message);
    return command;
}

static inline void expect_refusal(const Command__Template *template, const char *reason)
{
    struct command *command;
    inspan_error error;
    if (command_create(template, &command, &error) != INSPAN_EINVAL)
        fail_msg("accepted: %s", template->n_words ? template->words[template->n_words - 1] : "");
    if (!strstr(error.message, reason))
        fail_msg("'%s' is not in: %s", reason, error.message);
}

static inline struct string package_of(char *const *values)
{
    struct string package = {0};
    for (; *values; values++)
        assert_true(package_add(&package, *values, strlen(*values)));
    return package;
}

/* As the package with index 7. */
static inline struct invocation expanded(const Command__Template *template, char *const *values)
{
    struct command *command = checked(template);
    struct string package = package_of(values);
    struct invocation invocation;
    assert_int_equal(command_expand(command, 7, BYTES(package), &invocation, NULL), 0);
    string_fini(&package);
    command_destroy(command);
    return invocation;
}

/* The caller frees it. */
static inline char *described(const Command__Template *template, char *const *values)
{
    struct command *command = checked(template);
    struct string package = package_of(values), text = {0};
    assert_int_equal(command_describe(command, 7, BYTES(package), &text, NULL), 0);
    string_fini(&package);
    command_destroy(command);
    return string_take(&text);
}

static inline void expect_strings(const struct strings *list, char *const *expected)
{
    size_t count = 0;
    for (; expected[count]; count++)
        assert_string_equal(count < list->count ? list->items[count] : "(no more)",
                            expected[count]);
    assert_int_equal(list->count, count);
}
