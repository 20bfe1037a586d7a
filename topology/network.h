/* Where a node is in the cluster's network. */
#pragma once

#include <stddef.h>

/* Writes the name of the node's nearest switch, or "" if there is none, given Slurm's
 * SLURM_TOPOLOGY_ADDR and SLURM_TOPOLOGY_ADDR_PATTERN. Either may be NULL. Returns `out`. */
char *network_nearest_switch(char *out, size_t size, const char *address, const char *pattern);
