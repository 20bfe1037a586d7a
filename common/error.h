/* Filling in an inspan_error. */
#pragma once

#include <inspan/error.h>

/* Sets `error`, unless it is NULL, and returns `code`. The arguments may point into `error`. */
int error_set(inspan_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same for INSPAN_ESYSTEM, with ": " and the text of errno added. */
int error_system(inspan_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

int error_no_memory(inspan_error *error);
