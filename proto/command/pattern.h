/* Text with placeholders: finding them, and what they stand for. command.h has the rules. */
#pragma once

#include "proto/command/command.pb-c.h"
#include "proto/command/strings.h"

#include <inspan/error.h>

enum source {
    SOURCE_LINE,
    SOURCE_STEM,      /* {.} */
    SOURCE_BASE,      /* {/} */
    SOURCE_DIRECTORY, /* {//} */
    SOURCE_BASE_STEM, /* {/.} */
    SOURCE_INDEX,
    SOURCE_NUMBER, /* {#} */
    SOURCE_SEED,
    SOURCE_COLUMN,
};

enum quoting {
    QUOTING_NONE,
    QUOTING_SINGLE,
    QUOTING_DOUBLE,
    QUOTING_DOCUMENT, /* the body of a here-document */
    QUOTING_COMMENT,
    QUOTING_UNSAFE, /* no variable can stand here */
};

struct hole {
    enum source source;
    size_t column;

    /* In a script only. */
    enum quoting quoting;
    const char *place; /* where an unsafe one is, as in "inside arithmetic" */
    bool starts_command;
    bool fragile; /* quoting the value would not do in place of the variable */
};

struct pattern {
    struct string text; /* a NUL stands for each hole */
    struct hole *holes;
    size_t count;
};

/* Which braces are special. A line of --commands was not written for inspan, so in it only
 * columns and numbers are, and nothing is an error. */
enum dialect {
    DIALECT_TYPED,
    DIALECT_LISTED,
};

/* Adds `text` to `pattern`, which starts zeroed and needs pattern_fini also after a failure. */
int pattern_parse(struct pattern *pattern, const char *text, const Command__Template *template,
                  enum dialect dialect, inspan_error *error);
void pattern_add_hole(struct pattern *pattern, struct hole hole);
void pattern_fini(struct pattern *pattern);

bool text_has_line_placeholder(const char *text);
bool pattern_has_line(const struct pattern *pattern);
bool pattern_has_number(const struct pattern *pattern);

bool hole_is_line(const struct hole *hole);
bool hole_is_number(const struct hole *hole);

/* What stands between its braces. */
const char *hole_name(const struct hole *hole, const Command__Template *template);

struct patterns {
    struct pattern *items;
    size_t count;
};

/* Returns a new, empty last item. */
struct pattern *patterns_grow(struct patterns *patterns);
void patterns_fini(struct patterns *patterns);
