/* The cluster's log, as the supervisor's standard output and error. */
#pragma once

#include <inspan/error.h>

#include <stdbool.h>
#include <sys/types.h>

/* Sends both to the end of that file. */
int logfile_open(const char *path, inspan_error *error);

/* Where the next line will go. */
off_t logfile_position(void);

/* Reads the line at `position`, or as much as fits, and moves on. False until there is one. */
bool logfile_read_line(off_t *position, char *line, size_t size);

/* Adds what was logged from `position` on to the message, as further lines, while they fit. */
void logfile_quote(off_t position, inspan_error *error);
