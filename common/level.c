#include "common/level.h"

#include <strings.h>

const char *level_name(enum level level)
{
    static const char *const names[LEVEL_COUNT] = {
        "hwthread", "core", "l1",    "l2",   "l3", "socket",
        "numa",     "node", "board", "host", "cu", "cluster",
    };
    return names[level];
}

enum level level_parse(const char *name)
{
    enum level level = 0;
    while (level < LEVEL_COUNT && strcasecmp(name, level_name(level)) != 0)
        level++;
    return level;
}
