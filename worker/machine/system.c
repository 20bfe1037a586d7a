#include "worker/machine/system.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *system_read(char *out, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    out[file ? fread(out, 1, size - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return out;
}

uint64_t system_field(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(key), NULL, 10);
    return 0;
}

uint64_t system_variable(const char *name)
{
    const char *text = getenv(name);
    if (!text || !isdigit((unsigned char)text[0]))
        return 0;
    char *end;
    const uint64_t value = strtoull(text, &end, 10);
    return *end ? 0 : value;
}

bool system_entry_matches(const char *entry, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (strncmp(entry, *patterns, strlen(*patterns)) == 0)
            return true;
    return false;
}

uint64_t system_tighter(uint64_t a, uint64_t b)
{
    return a && (!b || a < b) ? a : b;
}
