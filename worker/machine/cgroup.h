/* The limits that this process's control groups, of version 1 or 2, and their ancestors set. */
#pragma once

#include <limits.h>
#include <stdint.h>

/* Zero is no limit. */
struct cgroup_limits {
    uint64_t cores; /* a quota of CPU time, rounded up */
    uint64_t memory;
    char memory_directory[PATH_MAX]; /* the group that sets `memory` */
};

/* `membership` is the text of /proc/self/cgroup, and `mount` is usually /sys/fs/cgroup. */
void cgroup_read(struct cgroup_limits *limits, const char *membership, const char *mount);

/* What counts against `memory` and cannot be reclaimed. */
uint64_t cgroup_memory_used(const struct cgroup_limits *limits);
