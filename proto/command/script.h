/* A script for /bin/sh, whose values travel in variables. */
#pragma once

#include "proto/command/values.h"

/* Every variable's name is this and a digit, and then digits and underscores. */
#define SCRIPT_VARIABLE_PREFIX "INSPAN_"

struct script {
    struct pattern pattern;
    struct patterns mentions; /* see syntax.h */
    bool holds_line;          /* as a literal, so that it must be a number */
};

/* Reads `pattern`, once that is filled in. Fails if a value would stand where no variable is safe.
 * With `append`, it first gives the script the lines as its last arguments. */
int script_check(struct script *script, const Command__Template *template, bool append,
                 inspan_error *error);
void script_fini(struct script *script);

/* Adds the code to `code`, and new strings NAME=value to `variables`. */
void script_fill(const struct script *script, const struct values *values, struct string *code,
                 struct strings *variables);

/* Adds code that does the same by itself, with values in place wherever quoting allows. */
void script_describe(const struct script *script, const struct values *values, struct string *code);
