/* A template that has been checked, and what it makes of a package.
 *
 *   {} {.} {/} {//} {/.}  the line; less its extension; its base name; its directory; the base name
 *                         less the extension. Several lines are several words, as in "$@"
 *   {index} {#} {seed}    always; a column of the same name wins
 *   {column}              with any column, a {word} that is none is an error
 *   {{word}}              gives {word}, wherever that would be a placeholder or an error
 *
 * GNU parallel's other placeholders are refused, and all other braces left alone. If the words hold
 * no placeholder at all, the lines are the last arguments. A line of --commands knows only {index},
 * {#} and {seed}. In a script a value stands as a reference to a variable, and so is never code. */
#pragma once

#include "proto/command/command.pb-c.h"
#include "proto/command/package.h"

#include <inspan/error.h>

struct command;

/* Checks and copies `template`. Fails with INSPAN_EINVAL and a message for the user. The shared
 * data is message_pack(&template->base), and the same for equal templates. */
int command_create(const Command__Template *template, struct command **command,
                   inspan_error *error);

/* The same from a job's shared data. */
int command_load(struct bytes shared, struct command **command, inspan_error *error);

void command_destroy(struct command *command);

const Command__Template *command_template(const struct command *command);

/* Whether the words or a pattern hold {}, {.}, {/}, {//} or {/.}. The template need not be valid,
 * and its `lines` does not matter. */
bool template_wants_lines(const Command__Template *template);

/* Whether what is done for `package` depends on its index, through {index}, {#} or {seed}. */
bool command_uses_index(const struct command *command, struct bytes package);

/* Whether the command starts a shell by itself, as in sh -c 'gzip {}', and a value of `package`
 * would be syntax to that. */
bool command_makes_code(const struct command *command, struct bytes package);

/* The program that every package starts, as typed: the first word, or "/bin/sh". NULL if that
 * depends on the package. It is relative to the job's directory, also with --workdir. */
const char *command_program(const struct command *command);

/* What to run. It owns all of its strings. */
struct invocation {
    struct strings arguments;
    struct strings variables; /* NAME=value: what a script refers to */
    char *workdir, *output;   /* NULL without the option */
    struct strings depends;   /* these two are empty with `ignore_files` */
    struct strings mentioned; /* arguments, which may or may not name files from `workdir` */
};

/* Fails with INSPAN_EINVAL if the package does not fit the template, or a path comes out empty.
 * `invocation` needs invocation_fini only after a success. */
int command_expand(const struct command *command, uint64_t index, struct bytes package,
                   struct invocation *invocation, inspan_error *error);

void invocation_fini(struct invocation *invocation);

/* Adds to `text` the same command as one would type it to sh, for --dry-run and messages: without a
 * last newline, the workdir or the output. Its bytes are not made safe for a terminal. */
int command_describe(const struct command *command, uint64_t index, struct bytes package,
                     struct string *text, inspan_error *error);
