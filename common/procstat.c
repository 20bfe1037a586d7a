#include "common/procstat.h"

#include "common/smallfile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool procstat_read(pid_t pid, struct procstat *stat)
{
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (smallfile_read(path, text, sizeof text) < 0)
        return false;
    const char *name = strchr(text, '(');
    char *at = strrchr(text, ')');
    if (!name || !at || strlen(at) < 3)
        return false;
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(at - name - 1), name + 1);
    const char state = at[2];
    at += 3;
    for (int field = PROCSTAT_PARENT; field <= PROCSTAT_RESIDENT; field++)
        stat->fields[field] = strtoll(at, &at, 10);
    /* A process whose first thread has ended shows as a zombie while the others run. */
    stat->running = (state != 'Z' && state != 'X') || stat->fields[PROCSTAT_THREADS] > 1;
    return true;
}
