#include "proto/command/script.h"

#include "common/error.h"
#include "common/text.h"
#include "proto/command/syntax.h"

#include <stdio.h>
#include <string.h>

#define NAME_BYTES 64

/* Around a reference to a variable, and between two values of one hole. */
static const struct {
    const char *before, *after, *between;
} styles[] = {
    [QUOTING_NONE] = {"\"", "\"", " "},   [QUOTING_SINGLE] = {"'\"", "\"'", "' '"},
    [QUOTING_DOUBLE] = {"", "", "\" \""}, [QUOTING_DOCUMENT] = {"", "", " "},
    [QUOTING_COMMENT] = {"", "", " "},
};

static void append_lines(struct pattern *pattern)
{
    struct string *text = &pattern->text;
    while (text->size && strchr(" \t\n", text->data[text->size - 1]))
        text->size--;
    string_add_text(text, " ");
    pattern_add_hole(pattern, (struct hole){.source = SOURCE_LINE});
}

int script_check(struct script *script, const Command__Template *template, bool append,
                 inspan_error *error)
{
    struct pattern *pattern = &script->pattern;
    if (append)
        append_lines(pattern);
    syntax_read(pattern, &script->mentions);
    if (append && (pattern->holes[0].quoting != QUOTING_NONE || pattern->holes[0].starts_command))
        return error_set(error, INSPAN_EINVAL,
                         "the script has no placeholder, and does not end where an argument can "
                         "follow; write {} where the value belongs");
    for (size_t i = 0; i < pattern->count; i++) {
        const struct hole *hole = &pattern->holes[i];
        if (hole->quoting != QUOTING_UNSAFE || hole_is_number(hole))
            continue;
        if (hole_is_line(hole) && template->numbers && template->lines == 1) {
            script->holds_line = true;
            continue;
        }
        char name[NAME_BYTES];
        text_printable(name, sizeof name, hole_name(hole, template));
        return error_set(error, INSPAN_EINVAL,
                         "{%s} cannot stand %s, where the shell would change its value or run it "
                         "as code; if you trust the values, begin the script with v={%s}; and use "
                         "that variable",
                         name, hole->place, name);
    }
    return 0;
}

void script_fini(struct script *script)
{
    pattern_fini(&script->pattern);
    patterns_fini(&script->mentions);
}

/* Holes with the same value share the variables of the first. */
static size_t first_like(const struct pattern *pattern, size_t i, bool only_fragile)
{
    const struct hole *hole = &pattern->holes[i];
    const struct hole *other = pattern->holes;
    while (other->source != hole->source || other->column != hole->column ||
           other->quoting == QUOTING_UNSAFE || (only_fragile && !other->fragile))
        other++;
    return (size_t)(other - pattern->holes);
}

static void add_reference(struct string *code, enum quoting quoting, const char *name)
{
    string_add_text(code, styles[quoting].before);
    string_add_text(code, "${");
    string_add_text(code, name);
    string_add_text(code, "}");
    string_add_text(code, styles[quoting].after);
}

static void add_literal(struct string *code, enum quoting quoting, const char *value)
{
    if (quoting == QUOTING_NONE) {
        string_add_quoted(code, value);
        return;
    }
    for (; *value && quoting != QUOTING_COMMENT; value++) {
        if (quoting == QUOTING_SINGLE && *value == '\'')
            string_add_text(code, "'\\'");
        else if (quoting == QUOTING_DOUBLE && strchr("$`\\\"", *value))
            string_add_text(code, "\\");
        string_add(code, value, 1);
    }
}

struct filling {
    const struct pattern *pattern;
    const struct values *values;
    bool readable;
    struct string *code;
    struct strings *variables;
};

static void fill_value(const struct filling *filling, size_t i, size_t n)
{
    const struct hole *hole = &filling->pattern->holes[i];
    struct string value = {0};
    if (hole->quoting == QUOTING_UNSAFE || (filling->readable && !hole->fragile)) {
        values_add(filling->values, hole, n, &value);
        add_literal(filling->code, hole->quoting, value.data);
        string_fini(&value);
        return;
    }
    const size_t first = first_like(filling->pattern, i, filling->readable);
    char name[NAME_BYTES];
    snprintf(name, sizeof name, n ? SCRIPT_VARIABLE_PREFIX "%zu_%zu" : SCRIPT_VARIABLE_PREFIX "%zu",
             first + 1, n + 1);
    add_reference(filling->code, hole->quoting, name);
    if (first != i)
        return;
    string_add_text(&value, name);
    string_add_text(&value, "=");
    values_add(filling->values, hole, n, &value);
    strings_add(filling->variables, string_take(&value));
}

static void fill(const struct filling *filling)
{
    const struct pattern *pattern = filling->pattern;
    const char *text = pattern->text.data;
    for (size_t i = 0; i < pattern->count; i++, text += strlen(text) + 1) {
        string_add_text(filling->code, text);
        for (size_t n = 0; n < values_count(filling->values, &pattern->holes[i]); n++) {
            if (n > 0)
                string_add_text(filling->code, styles[pattern->holes[i].quoting].between);
            fill_value(filling, i, n);
        }
    }
    string_add_text(filling->code, text);
}

void script_fill(const struct script *script, const struct values *values, struct string *code,
                 struct strings *variables)
{
    fill(&(struct filling){&script->pattern, values, false, code, variables});
}

void script_describe(const struct script *script, const struct values *values, struct string *code)
{
    struct string body = {0};
    struct strings variables = {0};
    fill(&(struct filling){&script->pattern, values, true, &body, &variables});
    for (size_t i = 0; i < variables.count; i++) {
        const char *value = strchr(variables.items[i], '=') + 1;
        string_add(code, variables.items[i], (size_t)(value - variables.items[i]));
        string_add_quoted(code, value);
        string_add_text(code, "; ");
    }
    string_add(code, body.data, body.size);
    string_fini(&body);
    strings_free(&variables);
}
