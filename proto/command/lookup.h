/* Finding the program that a command starts, which the submitter and the executor must do alike. */
#pragma once

#include <inspan/error.h>

#include <stdbool.h>

/* Looks `name` up as a shell would, and gives a path for the caller to free; with `absolute`, one
 * that holds in any directory. */
int binary_find(const char *name, bool absolute, char **path, inspan_error *error);
