/* A set of packages as the user writes it for --only: "3,7,9-12,40-". */
#pragma once

#include "common/spans.h"
#include "proto/command/strings.h"

#include <inspan/error.h>

/* "@FILE" reads the same from a file. `spans` starts empty, and needs spans_clear either way. */
int selection_parse(const char *text, struct spans *spans, inspan_error *error);

/* Fails if an index or a closed range lies wholly past `count` packages. */
int selection_check(const struct spans *spans, uint64_t count, inspan_error *error);

/* Adds the value of --only to `out`, as a word for a shell. A long list goes into a temporary file;
 * false if that cannot be written. */
bool selection_format(const struct spans *spans, struct string *out);
