#include "topology/network.h"

#include <stdio.h>
#include <string.h>

char *network_nearest_switch(char *out, size_t size, const char *address, const char *pattern)
{
    out[0] = '\0';
    if (!address)
        return out;
    /* Only the pattern tells the dots in a node's name from those between switches. */
    for (const char *dot = pattern ? pattern : address; (dot = strchr(dot, '.')); dot++) {
        const size_t length = strcspn(address, ".");
        if (address[length] != '.')
            break;
        if (length > 0)
            snprintf(out, size, "%.*s", (int)length, address);
        address += length + 1;
    }
    return out;
}
