/* Making and removing trees of directories. */
#pragma once

#include <inspan/error.h>

/* As `mkdir -p`. `what` goes into the message, as in "for --output". */
int folders_make(const char *path, const char *what, inspan_error *error);

/* As far as it can, also what is read-only; but it follows no link and leaves no file system. */
void folders_remove(const char *path);
