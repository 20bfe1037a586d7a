/* What /proc/PID/stat says of a process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Numbered as in proc(5). */
enum procstat_field {
    PROCSTAT_PARENT = 4,
    PROCSTAT_GROUP = 5,
    PROCSTAT_SESSION = 6,
    PROCSTAT_THREADS = 20,
    PROCSTAT_STARTED = 22,  /* in ticks since boot */
    PROCSTAT_RESIDENT = 24, /* in pages */
};

struct procstat {
    char name[64];
    bool running; /* a zombie is not */
    long long fields[PROCSTAT_RESIDENT + 1];
};

/* False if there is no such process, or /proc hides it. */
bool procstat_read(pid_t pid, struct procstat *stat);
