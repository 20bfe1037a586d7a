#include "common/log.h"

#include "common/text.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

void log_line(const char *level, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    const time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%F %T", localtime_r(&now, &local));
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char safe[sizeof message];
    fprintf(stderr, "%s %s %s: %s\n", stamp, host, level,
            text_printable(safe, sizeof safe, message));
}
