#include "proto/command/pattern.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/text.h"
#include "common/util.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SHOWN_BYTES 80

static const char *const builtin_names[SOURCE_COLUMN] = {"",   ".",     "/", "//",
                                                         "/.", "index", "#", "seed"};

/* What stands between two braces. */
struct name {
    const char *text;
    size_t size;
};

enum meaning {
    MEANING_NONE,
    MEANING_HOLE,
    MEANING_FOREIGN, /* one of GNU parallel's others */
    MEANING_UNKNOWN, /* it looks like a column, and is none */
};

static bool name_is(struct name name, const char *text)
{
    return strlen(text) == name.size && memcmp(text, name.text, name.size) == 0;
}

static bool find_builtin(struct name name, struct hole *hole)
{
    for (enum source source = 0; source < SOURCE_COLUMN; source++) {
        *hole = (struct hole){.source = source};
        if (name_is(name, builtin_names[source]))
            return true;
    }
    return false;
}

/* {%}, {1}, {-2/.}, {= perl =}, and those of --plus that mean nothing to awk, jq or bash. */
static bool is_foreign(struct name name)
{
    static const char *const others[] = {"%",   "##", "0%",  "0#",   "..",   "...",
                                         "/..", "+/", "+..", "+...", "/...", "+."};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (name_is(name, others[i]))
            return true;
    const size_t sign = name.text[0] == '-';
    const size_t digits = strspn(name.text + sign, "0123456789");
    const struct name rest = {name.text + sign + digits, name.size - sign - digits};
    if (rest.size >= 2 && rest.text[0] == '=' && rest.text[rest.size - 1] == '=')
        return true;
    struct hole hole;
    return digits > 0 && find_builtin(rest, &hole) && hole_is_line(&hole);
}

static bool is_word(struct name name)
{
    for (size_t i = 0; i < name.size; i++) {
        const unsigned char c = (unsigned char)name.text[i];
        if (!isalpha(c) && c != '_' && c < 0x80 && !(i > 0 && (isdigit(c) || strchr(".-", c))))
            return false;
    }
    return name.size > 0;
}

/* Whether at most `slips` changes, additions or omissions of a letter turn one into the other. */
static bool is_near(struct name name, const char *text, int slips)
{
    while (name.size && tolower((unsigned char)*name.text) == tolower((unsigned char)*text))
        name.text++, name.size--, text++;
    if (!name.size || !*text)
        return name.size + strlen(text) <= (size_t)slips;
    const struct name rest = {name.text + 1, name.size - 1};
    return slips > 0 && (is_near(rest, text + 1, slips - 1) || is_near(rest, text, slips - 1) ||
                         is_near(name, text + 1, slips - 1));
}

/* Several words in braces are more often awk's than a column, unless they are nearly one. */
static bool looks_like_column(struct name name, const Command__Template *template)
{
    for (size_t i = 0; i < template->n_columns; i++) {
        const char *column = template->columns[i];
        const size_t size = strlen(column);
        if (is_word(name) || (size > 4 && !is_word((struct name){column, size}) &&
                              is_near(name, column, size > 8 ? 2 : 1)))
            return true;
    }
    return false;
}

/* What the braces that open at `at` mean. Sets `name` unless that is nothing. */
static enum meaning read_braces(const char *at, const Command__Template *template,
                                enum dialect dialect, struct name *name, struct hole *hole)
{
    name->text = at + 1;
    /* A column's name may hold braces itself. */
    for (size_t i = 0; i < template->n_columns; i++) {
        name->size = strlen(template->columns[i]);
        *hole = (struct hole){.source = SOURCE_COLUMN, .column = i};
        if (name->size && strncmp(name->text, template->columns[i], name->size) == 0 &&
            name->text[name->size] == '}')
            return MEANING_HOLE;
    }
    name->size = strcspn(name->text, "{}");
    if (name->text[name->size] != '}')
        return MEANING_NONE;
    if (find_builtin(*name, hole))
        return dialect == DIALECT_TYPED || hole_is_number(hole) ? MEANING_HOLE : MEANING_NONE;
    if (dialect == DIALECT_LISTED)
        return MEANING_NONE;
    if (is_foreign(*name))
        return MEANING_FOREIGN;
    return looks_like_column(*name, template) ? MEANING_UNKNOWN : MEANING_NONE;
}

static int refuse(enum meaning meaning, struct name name, const Command__Template *template,
                  inspan_error *error)
{
    char *typed = must(strndup(name.text, name.size));
    char shown[SHOWN_BYTES], columns[8 * SHOWN_BYTES];
    text_printable(shown, sizeof shown, typed);
    free(typed);
    if (meaning == MEANING_FOREIGN)
        return error_set(
            error, INSPAN_EINVAL,
            "{%s} is a placeholder of GNU parallel that inspan does not have; use "
            "--table or --sweep for several values, or write {{%s}} to keep the braces",
            shown, shown);
    struct string list = {0};
    for (size_t i = 0; i < template->n_columns; i++) {
        string_add_text(&list, i ? ", {" : "{");
        string_add_text(&list, template->columns[i]);
        string_add_text(&list, "}");
    }
    text_printable(columns, sizeof columns, list.size ? list.data : "");
    string_fini(&list);
    return error_set(error, INSPAN_EINVAL,
                     "{%s} is not a column (write {{%s}} to keep the braces); the columns are %s",
                     shown, shown, columns);
}

/* Goes on after a refusal, so that the holes of a faulty text are known too. */
int pattern_parse(struct pattern *pattern, const char *text, const Command__Template *template,
                  enum dialect dialect, inspan_error *error)
{
    int code = 0;
    for (const char *at = text, *brace;; at = brace + 1) {
        brace = strchrnul(at, '{');
        string_add(&pattern->text, at, (size_t)(brace - at));
        if (!*brace)
            return code;
        struct name name;
        struct hole hole;
        const bool variable = brace > text && brace[-1] == '$';
        if (brace[1] == '{' && read_braces(brace + 1, template, dialect, &name, &hole) &&
            name.text[name.size + 1] == '}') {
            string_add(&pattern->text, brace + 1, name.size + 2);
            brace += name.size + 3;
            continue;
        }
        const enum meaning meaning =
            variable ? MEANING_NONE : read_braces(brace, template, dialect, &name, &hole);
        if (meaning == MEANING_HOLE) {
            pattern_add_hole(pattern, hole);
            brace += name.size + 1;
            continue;
        }
        if (meaning != MEANING_NONE && code == 0)
            code = refuse(meaning, name, template, error);
        string_add(&pattern->text, "{", 1);
    }
}

void pattern_add_hole(struct pattern *pattern, struct hole hole)
{
    pattern->holes = must(reallocarray(pattern->holes, pattern->count + 1, sizeof hole));
    pattern->holes[pattern->count++] = hole;
    string_add(&pattern->text, "", 1);
}

void pattern_fini(struct pattern *pattern)
{
    string_fini(&pattern->text);
    free(pattern->holes);
    *pattern = (struct pattern){0};
}

bool text_has_line_placeholder(const char *text)
{
    struct pattern pattern = {0};
    pattern_parse(&pattern, text, &(Command__Template)COMMAND__TEMPLATE__INIT, DIALECT_TYPED, NULL);
    const bool found = pattern_has_line(&pattern);
    pattern_fini(&pattern);
    return found;
}

static bool any_hole(const struct pattern *pattern, bool (*test)(const struct hole *))
{
    for (size_t i = 0; i < pattern->count; i++)
        if (test(&pattern->holes[i]))
            return true;
    return false;
}

bool pattern_has_line(const struct pattern *pattern)
{
    return any_hole(pattern, hole_is_line);
}

bool pattern_has_number(const struct pattern *pattern)
{
    return any_hole(pattern, hole_is_number);
}

bool hole_is_line(const struct hole *hole)
{
    return hole->source < SOURCE_INDEX;
}

bool hole_is_number(const struct hole *hole)
{
    return hole->source >= SOURCE_INDEX && hole->source < SOURCE_COLUMN;
}

const char *hole_name(const struct hole *hole, const Command__Template *template)
{
    return hole->source == SOURCE_COLUMN ? template->columns[hole->column]
                                         : builtin_names[hole->source];
}

struct pattern *patterns_grow(struct patterns *patterns)
{
    patterns->items =
        must(reallocarray(patterns->items, patterns->count + 1, sizeof *patterns->items));
    patterns->items[patterns->count] = (struct pattern){0};
    return &patterns->items[patterns->count++];
}

void patterns_fini(struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        pattern_fini(&patterns->items[i]);
    free(patterns->items);
    *patterns = (struct patterns){0};
}
