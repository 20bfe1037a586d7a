/* Noting in a result how the files that its command names stand. */
#pragma once

#include "proto/command/command.h"

/* Every file of --depends, and each argument that is a regular file, whole or after its first "=".
 */
void stamps_take(Command__Result *result, const struct invocation *invocation);
void stamps_free(Command__Result *result);
