/* Which cores and devices of its inventory a worker gives to a lane. */
#pragma once

#include "proto/needs.h"
#include "worker/inventory.h"

#include <sys/types.h>

struct placement;

/* Sets aside a compact set of free cores, near the devices if there are any, or returns NULL if
 * there is no room now. A lane that is counted by node gets
 * no cores of its own. `avoid` has a bit for each device that must not be used. */
struct placement *placement_take(struct inventory *inventory, const struct needs *needs,
                                 uint64_t avoid);

/* Accepts NULL. */
void placement_release(struct placement *placement);

/* How many such lanes the worker could hold if it were otherwise empty. */
unsigned placement_capacity(const struct inventory *inventory, const struct needs *needs,
                            uint64_t avoid);

/* A bit for each of its devices. */
uint64_t placement_devices(const struct placement *placement);

/* Takes its devices out of service for good. */
void placement_retire_devices(const struct placement *placement, const char *fault);

/* The OS index of the NUMA node of its first core. */
unsigned placement_numa(const struct placement *placement);

/* Pins every thread of a process to its cores. Where binding is not possible, does nothing. */
void placement_bind(const struct placement *placement, pid_t pid);

/* Asks that these pages, not yet touched, come from a NUMA node. */
void placement_bind_memory(const struct inventory *inventory, unsigned numa, void *data,
                           size_t size);

/* The environment of an executor there: the submitter's, less the launcher's variables, with the
 * visibility variables of just these devices, OMP_NUM_THREADS unless it is set, and `extra` (one
 * more NAME=value). Lanes that differ only in which cores they have get equal environments.
 * Ends in NULL; one free() releases it. */
char **placement_environment(const struct placement *placement, char *const *submitted,
                             size_t count, const char *extra);
