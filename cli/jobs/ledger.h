/* What went wrong in a job, in a few lines however many packages failed. */
#pragma once

#include "cli/jobs/transcript.h"
#include "proto/command/command.h"

#define LEDGER_FAILURES 10
#define LEDGER_CAUSES 5

/* Zeroed, it is empty. */
struct ledger {
    uint64_t done, failed, unfinished;
    struct strings lines; /* one for each of the first failures */
    struct {
        char *message;
        uint64_t count;
    } causes[LEDGER_CAUSES]; /* of the others */
};

/* `command` may be NULL. The last line of a failure's standard error comes from `transcript`. */
void ledger_add(struct ledger *ledger, const struct report *report, const struct command *command,
                struct transcript *transcript);

/* Gives `print` the lines, and then one or more for the rest of `failed` failures. */
void ledger_print(const struct ledger *ledger, uint64_t failed,
                  void (*print)(void *user, const char *line), void *user);

/* The same on standard error, under a line that counts them. Nothing if none failed. */
void ledger_say(const struct ledger *ledger, struct tally tally, struct session *session);

void ledger_fini(struct ledger *ledger);
