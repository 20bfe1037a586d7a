#include "proto/command/command.h"

#include "common/alloc.h"
#include "common/error.h"
#include "proto/command/script.h"
#include "proto/command/shell.h"
#include "proto/frame.h"

#include <stdlib.h>
#include <string.h>

#define SHELL "/bin/sh"

struct command {
    Command__Template *template;
    struct patterns words;            /* without a shell */
    struct script script;             /* with --shell */
    const struct pattern *own_script; /* the word of `words` that follows sh -c, if any */
    struct pattern workdir, output;
    struct patterns depends;
    bool uses_index;
};

/* One package, taken apart. */
struct row {
    struct strings all;
    struct values values;
    struct script listed; /* its line of --commands */
    const struct script *script;
};

static int parse(struct command *command, struct pattern *pattern, const char *text,
                 inspan_error *error)
{
    const Command__Template *template = command->template;
    const int code = pattern_parse(pattern, text, template, DIALECT_TYPED, error);
    command->uses_index |= pattern_has_number(pattern);
    for (size_t i = 0; code == 0 && !template->lines && i < pattern->count; i++) {
        const char *name = hole_name(&pattern->holes[i], template);
        if (hole_is_line(&pattern->holes[i]))
            return error_set(error, INSPAN_EINVAL,
                             "{%s} stands for a line of --lines or a number of --array, and this "
                             "job has neither; name a column, or write {{%s}} to keep the braces",
                             name, name);
    }
    return code;
}

static int parse_words(struct command *command, inspan_error *error)
{
    const Command__Template *template = command->template;
    size_t holes = 0;
    for (size_t i = 0; i < template->n_words; i++) {
        struct pattern *word = patterns_grow(&command->words);
        const int code = parse(command, word, template->words[i], error);
        if (code != 0)
            return code;
        holes += word->count;
    }
    if (template->lines && !holes)
        pattern_add_hole(patterns_grow(&command->words), (struct hole){.source = SOURCE_LINE});
    command->own_script = shell_find_script(&command->words);
    return 0;
}

static int parse_script(struct command *command, inspan_error *error)
{
    const Command__Template *template = command->template;
    struct pattern *pattern = &command->script.pattern;
    for (size_t i = 0; i < template->n_words; i++) {
        string_add_text(&pattern->text, i ? " " : "");
        const int code = parse(command, pattern, template->words[i], error);
        if (code != 0)
            return code;
    }
    return script_check(&command->script, template, template->lines && !pattern->count, error);
}

static int parse_paths(struct command *command, inspan_error *error)
{
    const Command__Template *template = command->template;
    int code = parse(command, &command->workdir, template->workdir, error);
    if (code == 0)
        code = parse(command, &command->output, template->output, error);
    for (size_t i = 0; code == 0 && i < template->n_depends; i++)
        code = parse(command, patterns_grow(&command->depends), template->depends[i], error);
    if (code != 0)
        return code;
    if (template->lines > 1 &&
        (pattern_has_line(&command->workdir) || pattern_has_line(&command->output)))
        return error_set(error, INSPAN_EINVAL,
                         "with -n a package has several lines, so none can name its --workdir or "
                         "--output; use {index} or {#}");
    if (*template->output && !command->output.count && (template->lines || template->n_columns))
        return error_set(error, INSPAN_EINVAL,
                         "--output has no placeholder, so every package would write the same file; "
                         "add one, such as {index}");
    return 0;
}

static int check(struct command *command, inspan_error *error)
{
    const Command__Template *template = command->template;
    if (template->base.n_unknown_fields)
        return error_set(error, INSPAN_EINVAL, "the job was made by a later version of inspan");
    if (template->commands && (template->n_words || template->lines != 1))
        return error_set(error, INSPAN_EINVAL,
                         "with --commands each line is a command, so neither -n nor a command can "
                         "be given");
    if (!template->commands && (!template->n_words || !*template->words[0]))
        return error_set(error, INSPAN_EINVAL, "no command is given; put it after --");
    int code = 0;
    if (!template->commands)
        code = template->shell ? parse_script(command, error) : parse_words(command, error);
    command->template->numbers = command->script.holds_line;
    return code != 0 ? code : parse_paths(command, error);
}

static int adopt(Command__Template *template, struct command **command, inspan_error *error)
{
    struct command *made = must_alloc(1, sizeof *made);
    made->template = template;
    const int code = check(made, error);
    if (code != 0)
        command_destroy(made);
    else
        *command = made;
    return code;
}

int command_create(const Command__Template *template, struct command **command, inspan_error *error)
{
    return adopt(must(message_copy(&template->base)), command, error);
}

int command_load(struct bytes shared, struct command **command, inspan_error *error)
{
    Command__Template *template = command__template__unpack(NULL, shared.size, shared.data);
    if (!template)
        return error_set(error, INSPAN_EINVAL, "the job's shared data is not that of a command");
    return adopt(template, command, error);
}

void command_destroy(struct command *command)
{
    if (!command)
        return;
    patterns_fini(&command->words);
    script_fini(&command->script);
    pattern_fini(&command->workdir);
    pattern_fini(&command->output);
    patterns_fini(&command->depends);
    message_free(command->template);
    free(command);
}

const Command__Template *command_template(const struct command *command)
{
    return command->template;
}

bool template_wants_lines(const Command__Template *template)
{
    bool found = (template->workdir && text_has_line_placeholder(template->workdir)) ||
                 (template->output && text_has_line_placeholder(template->output));
    for (size_t i = 0; i < template->n_words; i++)
        found |= text_has_line_placeholder(template->words[i]);
    for (size_t i = 0; i < template->n_depends; i++)
        found |= text_has_line_placeholder(template->depends[i]);
    return found;
}

const char *command_program(const struct command *command)
{
    if (!command->words.count)
        return SHELL;
    return command->words.items[0].count ? NULL : command->words.items[0].text.data;
}

static int check_number(const char *line, inspan_error *error)
{
    if (!*line || line[strspn(line, "0123456789")])
        return error_set(error, INSPAN_EINVAL, "the package's value is no number");
    if (line[0] == '0' && line[1])
        return error_set(error, INSPAN_EINVAL,
                         "the shell would take %s for octal; write the array without leading zeros",
                         line);
    return 0;
}

/* `row` needs row_fini also after a failure. */
static int row_init(struct row *row, const struct command *command, uint64_t index,
                    struct bytes package, inspan_error *error)
{
    const Command__Template *template = command->template;
    *row = (struct row){.script = template->shell ? &command->script : NULL};
    const size_t columns = template->n_columns;
    if (!package_values(package, &row->all) || row->all.count < columns + (template->lines > 0) ||
        row->all.count > columns + template->lines)
        return error_set(error, INSPAN_EINVAL, "the package's values do not fit the command");
    char **lines = template->lines ? row->all.items + columns : NULL;
    row->values =
        (struct values){row->all.items, lines, row->all.count - columns, index, template->seed};
    if (template->numbers && lines)
        return check_number(lines[0], error);
    if (!template->commands || !lines)
        return 0;
    row->script = &row->listed;
    pattern_parse(&row->listed.pattern, lines[0], template, DIALECT_LISTED, NULL);
    return script_check(&row->listed, template, false, error);
}

static void row_fini(struct row *row)
{
    strings_fini(&row->all);
    script_fini(&row->listed);
}

bool command_uses_index(const struct command *command, struct bytes package)
{
    if (command->uses_index || !command->template->commands)
        return command->uses_index;
    struct row row;
    row_init(&row, command, 0, package, NULL);
    const bool uses = pattern_has_number(&row.listed.pattern);
    row_fini(&row);
    return uses;
}

bool command_makes_code(const struct command *command, struct bytes package)
{
    if (!command->own_script)
        return false;
    struct row row;
    const bool makes = row_init(&row, command, 0, package, NULL) == 0 &&
                       shell_would_parse(command->own_script, &row.values);
    row_fini(&row);
    return makes;
}

static void fill_all(const struct row *row, const struct patterns *patterns, struct strings *words)
{
    for (size_t i = 0; i < patterns->count; i++)
        values_fill(&row->values, &patterns->items[i], words);
}

static int fill_path(const struct row *row, const struct pattern *pattern, const char *option,
                     char **path, inspan_error *error)
{
    if (!pattern->text.size)
        return 0;
    struct strings one = {0};
    values_fill(&row->values, pattern, &one);
    *path = one.items[0];
    strings_fini(&one);
    return **path ? 0 : error_set(error, INSPAN_EINVAL, "the path of %s is empty", option);
}

static void fill_arguments(const struct command *command, const struct row *row,
                           struct invocation *invocation)
{
    fill_all(row, &command->words, &invocation->arguments);
    if (!row->script)
        return;
    struct string code = {0};
    script_fill(row->script, &row->values, &code, &invocation->variables);
    /* A script that began with a sign would be taken for options. */
    strings_add(&invocation->arguments, must_strdup("sh"));
    strings_add(&invocation->arguments, must_strdup("-c"));
    if (code.data[0] == '-' || code.data[0] == '+')
        strings_add(&invocation->arguments, must_strdup("--"));
    strings_add(&invocation->arguments, string_take(&code));
}

static void fill_files(const struct command *command, const struct row *row,
                       struct invocation *invocation)
{
    fill_all(row, &command->depends, &invocation->depends);
    if (row->script)
        fill_all(row, &row->script->mentions, &invocation->mentioned);
    for (size_t i = 1; !row->script && i < invocation->arguments.count; i++)
        strings_add(&invocation->mentioned, must_strdup(invocation->arguments.items[i]));
}

int command_expand(const struct command *command, uint64_t index, struct bytes package,
                   struct invocation *invocation, inspan_error *error)
{
    *invocation = (struct invocation){0};
    struct row row;
    int code = row_init(&row, command, index, package, error);
    if (code == 0)
        code = fill_path(&row, &command->workdir, "--workdir", &invocation->workdir, error);
    if (code == 0)
        code = fill_path(&row, &command->output, "--output", &invocation->output, error);
    if (code == 0)
        fill_arguments(command, &row, invocation);
    if (code == 0 && !command->template->ignore_files)
        fill_files(command, &row, invocation);
    if (code != 0)
        invocation_fini(invocation);
    row_fini(&row);
    return code;
}

void invocation_fini(struct invocation *invocation)
{
    strings_free(&invocation->arguments);
    strings_free(&invocation->variables);
    strings_free(&invocation->depends);
    strings_free(&invocation->mentioned);
    free(invocation->workdir);
    free(invocation->output);
    *invocation = (struct invocation){0};
}

int command_describe(const struct command *command, uint64_t index, struct bytes package,
                     struct string *text, inspan_error *error)
{
    struct row row;
    struct strings words = {0};
    const int code = row_init(&row, command, index, package, error);
    if (code == 0 && row.script)
        script_describe(row.script, &row.values, text);
    else if (code == 0)
        fill_all(&row, &command->words, &words);
    for (size_t i = 0; i < words.count; i++) {
        string_add_text(text, i ? " " : "");
        string_add_quoted(text, words.items[i]);
    }
    strings_free(&words);
    row_fini(&row);
    return code;
}
