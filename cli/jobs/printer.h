/* Prints packages whole, one after another. Where it is live, it also prints the one whose turn it
 * is while that runs, and says so if it is started again. */
#pragma once

#include "cli/jobs/row.h"

#include <unistd.h>

struct printer {
    struct session *session;
    struct transcript *transcript;
    struct rows rows;
    bool live[STDERR_FILENO + 1];
    struct bookmark shown;
};

enum liveness {
    LIVE_NEVER,
    LIVE_ON_TERMINAL,
    LIVE_ALWAYS,
};

void printer_init(struct printer *printer, struct transcript *transcript,
                  const struct command *command, enum format format, enum liveness liveness);
void printer_fini(struct printer *printer);

int printer_print(struct printer *printer, const struct report *report, inspan_error *error);

/* Prints what is new of a package that has no outcome yet. Returns whether there was anything. */
bool printer_follow(struct printer *printer, uint64_t index);
