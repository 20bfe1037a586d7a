/* The descendants of executors whose parents have died. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Has them become this process's children, instead of init's. */
void orphans_adopt(void);

/* Reaps those that have ended, and with `kill_them` kills the others; their children are orphans
 * next. Leaves alone the children that `is_known` names. Returns how many are left. */
unsigned orphans_reap(bool kill_them, bool (*is_known)(void *user, pid_t pid), void *user);
