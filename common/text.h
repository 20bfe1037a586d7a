/* Making users' bytes safe to show. */
#pragma once

#include <stddef.h>

/* Copies `text` into `out` as valid UTF-8 without control characters: every other byte becomes
 * \xNN. Cuts what does not fit, between characters. Returns `out`. */
char *text_printable(char *out, size_t out_size, const char *text);
