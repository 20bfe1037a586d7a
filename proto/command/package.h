/* A package of a job of commands: one value for each of the template's columns, in their order, and
 * then its lines. Each is followed by a NUL, which no argument can hold; so equal inputs give equal
 * bytes, and the values can be used where they lie. */
#pragma once

#include "proto/command/strings.h"

/* Adds the next value to `package`. False, with nothing added, if the value holds a NUL. */
bool package_add(struct string *package, const void *value, size_t size);

/* Replaces `values` with pointers into `package`. False if it is malformed. */
bool package_values(struct bytes package, struct strings *values);
