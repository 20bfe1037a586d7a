/* Getting a cluster down, whoever started it and whatever state it is in. */
#pragma once

#include <inspan/error.h>

#include <stdbool.h>

/* Returns 0 once its processes on this host are gone, or INSPAN_ENOCLUSTER if there was none or it
 * is out of reach. Only a drain's running packages can hold it up for long. */
int stop_cluster(const char *directory, bool drain, inspan_error *error);
