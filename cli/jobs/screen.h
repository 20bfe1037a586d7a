/* Looks at each package before it is sent, for mistakes that show only in its values. */
#pragma once

#include "cli/jobs/session.h"
#include "proto/command/command.h"

/* Zeroed to begin with. */
struct screen {
    struct destination *destinations; /* of --output, by the path's digest */
    bool warned;
};

/* Fails if an earlier, different package has the same --output. Warns, once, of a value that
 * becomes code. */
int screen_check(struct screen *screen, struct session *session, const struct command *command,
                 uint64_t index, struct bytes package, inspan_error *error);

void screen_fini(struct screen *screen);

/* The path of the package's --output, for the caller to free; NULL if it has none. */
char *output_path(const struct command *command, uint64_t index, struct bytes package);
