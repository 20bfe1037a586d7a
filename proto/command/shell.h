/* Commands that start a shell by themselves, where a value is pasted into code. */
#pragma once

#include "proto/command/values.h"

/* The word that follows sh -c or the like, or NULL. A placeholder alone is meant to be code, and
 * does not count. */
const struct pattern *shell_find_script(const struct patterns *words);

/* Whether a value in `script` holds quotes, operators or expansions. */
bool shell_would_parse(const struct pattern *script, const struct values *values);
