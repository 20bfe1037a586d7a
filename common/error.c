#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void format_into(inspan_error *error, int code, const char *format, va_list arguments)
{
    inspan_error formatted = {.code = code};
    vsnprintf(formatted.message, sizeof formatted.message, format, arguments);
    if (error)
        *error = formatted;
}

int error_set(inspan_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_into(error, code, format, arguments);
    va_end(arguments);
    return code;
}

int error_system(inspan_error *error, const char *format, ...)
{
    const int number = errno;
    inspan_error action;
    va_list arguments;
    va_start(arguments, format);
    format_into(&action, INSPAN_ESYSTEM, format, arguments);
    va_end(arguments);
    return error_set(error, INSPAN_ESYSTEM, "%s: %s%s", action.message, strerror(number),
                     number == EMFILE ? " (raise the limit with ulimit -n)" : "");
}

int error_no_memory(inspan_error *error)
{
    return error_set(error, INSPAN_ENOMEM, "out of memory");
}
