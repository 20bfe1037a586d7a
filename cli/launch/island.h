/* Watching an island that works for a broker elsewhere. A relay takes no questions, and a
 * launcher's exit status proves nothing, so this goes by what the relay logs. */
#pragma once

#include "cli/launch/watch.h"

/* Returns 0 once the relay has joined. */
int island_await_joined(struct watch *watch, inspan_error *error);

/* Returns 0 once the island has been let go, or should be; or says what is wrong. */
int island_follow(struct watch *watch, inspan_error *error);
