/* The cluster's log, as the supervisor's standard output and error. */
#pragma once

#include <inspan/error.h>

#include <sys/types.h>

/* Sends both to the end of DIRECTORY/log. */
int logfile_open(const char *directory, inspan_error *error);

/* Where the next line will go. */
off_t logfile_position(void);

/* Adds what was logged from `position` on to the message, as further lines, while they fit. */
void logfile_quote(off_t position, inspan_error *error);
