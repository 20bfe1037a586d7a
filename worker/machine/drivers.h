/* What can be known about a node's GPU drivers without loading any. */
#pragma once

#include "worker/machine/visibility.h"

/* The variables that change which devices the drivers offer, or their order; as patterns for
 * system_entry_matches. */
extern const char *const drivers_variables[];

#define DRIVERS_ONLY_CPUS "OpenCL offers only CPU devices (--opencl-devices all uses them)"

/* Why a probe could find no device of the wanted kind, or NULL if it might. */
const char *drivers_rule_out(enum opencl_devices wanted);

/* Whether the vendor's kernel driver is loaded. Not known, so false, for Intel. */
bool drivers_in_kernel(enum vendor vendor);

/* Counts the GPU device files that this process may open. `digest`, unless NULL, differs between
 * processes that a control group confines to different ones. */
unsigned drivers_count_files(uint32_t *digest);
