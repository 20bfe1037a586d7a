#include "proto/command/package.h"

#include <string.h>

bool package_add(struct string *package, const void *value, size_t size)
{
    if (size && memchr(value, '\0', size))
        return false;
    string_add(package, value, size);
    string_add(package, "", 1);
    return true;
}

bool package_values(struct bytes package, struct strings *values)
{
    const char *bytes = package.data;
    strings_clear(values);
    if (package.size && bytes[package.size - 1] != '\0')
        return false;
    for (size_t at = 0; at < package.size; at += strlen(bytes + at) + 1)
        strings_add(values, bytes + at);
    return true;
}
