/* This process's descendants, as /proc shows them. If it is a subreaper, none can leave. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct member {
    pid_t pid, parent, group;
    bool ended;        /* it only waits to be reaped */
    uint64_t resident; /* bytes */
};

/* Zeroed, it is empty. */
struct family {
    struct member *members;
    size_t count;
    struct process *seen; /* all of the machine's, by number */
    size_t seen_count;
};

/* Lists the members anew. A process that is a stranger stays one, so each is read only once. */
void family_look(struct family *family);

/* Looks, and signals every member once; `group`, if it has members, in one step, which no fork can
 * slip past. Returns how many have not ended. */
size_t family_signal(struct family *family, pid_t group, int signal);

/* The resident bytes of all members at the last look. Past `limit` it takes the time to count each
 * page that they share only once. */
uint64_t family_memory(const struct family *family, uint64_t limit);

void family_fini(struct family *family);
