/* Running one of a scheduler's commands, or inspan itself, to its end. */
#pragma once

#include "cli/launch/words.h"

struct reply {
    bool succeeded;
    bool started;
    char *output, *errors; /* never NULL, and without a last newline; errors are one line */
};

/* `input` may be NULL. A command that cannot be started, or is killed for taking more than a
 * minute, has failed, and `errors` says so. Finishes `command`. */
struct reply tool_run(struct words *command, const char *input);
void reply_fini(struct reply *reply);

/* Whether `errors` has one of the texts, which end in NULL. */
bool reply_mentions(const struct reply *reply, const char *const *texts);
