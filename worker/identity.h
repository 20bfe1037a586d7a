/* When an idle executor may stand in for a new one. */
#pragma once

#include "proto/frame.h"

#include <sys/types.h>

/* Bytes that are equal only if starting this job's program would give the same process. */
struct slice identity_of(const Wire__Job *spec, char *const *environment);

/* Whether a library that a process has loaded was replaced since. */
bool identity_is_stale(pid_t pid);
