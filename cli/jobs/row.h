/* A package as a line of JSON or a row of CSV: its inputs, how it ended, and its output. */
#pragma once

#include "cli/jobs/quote.h"
#include "cli/jobs/transcript.h"
#include "proto/command/command.h"

struct rows {
    enum format format;
    const struct command *command; /* NULL for a job of the library, whose inputs are not shown */
    struct transcript *transcript; /* NULL leaves the output out */
    struct session *session;

    struct string text; /* not yet written */
    struct strings values;
    struct quote quote;
    int fd; /* whose output is being quoted */
};

/* The header of CSV; nothing for JSON. */
void rows_begin(struct rows *rows);

/* `end` follows it. */
int rows_add(struct rows *rows, const struct report *report, const char *end, inspan_error *error);

/* A line of JSON for a package that is not run, with `command` in place of an outcome. */
void rows_add_plan(struct rows *rows, uint64_t index, struct bytes package, const char *command);

void rows_fini(struct rows *rows);
