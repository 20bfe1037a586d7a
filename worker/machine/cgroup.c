#include "worker/machine/cgroup.h"

#include "common/alloc.h"
#include "worker/machine/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Version 2 writes no limit as "max", and version 1 as -1 or as nearly 2^63. */
static uint64_t parse_limit(const char *text)
{
    const uint64_t value = strtoull(text, NULL, 10);
    return value < UINT64_C(1) << 62 ? value : 0;
}

static uint64_t read_limit(const char *directory, const char *file)
{
    char text[64];
    return parse_limit(system_read(text, sizeof text, "%s/%s", directory, file));
}

static uint64_t read_cores(const char *directory)
{
    char text[64];
    const char *space = strchr(system_read(text, sizeof text, "%s/cpu.max", directory), ' ');
    const uint64_t quota = space ? parse_limit(text) : read_limit(directory, "cpu.cfs_quota_us");
    if (!quota)
        return 0;
    const uint64_t period = space ? parse_limit(space) : read_limit(directory, "cpu.cfs_period_us");
    return period ? (quota + period - 1) / period : 0;
}

static void read_group(struct cgroup_limits *limits, const char *directory)
{
    limits->cores = system_tighter(limits->cores, read_cores(directory));
    const uint64_t memory = system_tighter(read_limit(directory, "memory.max"),
                                           read_limit(directory, "memory.limit_in_bytes"));
    if (memory && system_tighter(limits->memory, memory) == memory) {
        limits->memory = memory;
        snprintf(limits->memory_directory, sizeof limits->memory_directory, "%s", directory);
    }
}

/* In a container the path may not exist, and the mount point itself is the process's group. */
static void read_ancestors(struct cgroup_limits *limits, const char *mount, const char *controller,
                           const char *path)
{
    char *directory = must_format("%s%s%s", mount, controller, strcmp(path, "/") != 0 ? path : "");
    const char *top = directory + strlen(mount) + strlen(controller);
    read_group(limits, directory);
    for (char *slash; (slash = strrchr(directory, '/')) && slash >= top;) {
        *slash = '\0';
        read_group(limits, directory);
    }
    free(directory);
}

/* A line is "ID:CONTROLLER,CONTROLLER:PATH", with no controllers for version 2. */
static void read_hierarchy(struct cgroup_limits *limits, const char *mount, char *line)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    for (const char *name; line && (name = strsep(&controllers, ","));) {
        if (!name[0])
            read_ancestors(limits, mount, "", line);
        else if (strcmp(name, "memory") == 0)
            read_ancestors(limits, mount, "/memory", line);
        else if (strcmp(name, "cpu") == 0)
            read_ancestors(limits, mount, "/cpu", line);
    }
}

void cgroup_read(struct cgroup_limits *limits, const char *membership, const char *mount)
{
    *limits = (struct cgroup_limits){0};
    char *copy = must_strdup(membership);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        read_hierarchy(limits, mount, line);
    free(copy);
}

uint64_t cgroup_memory_used(const struct cgroup_limits *limits)
{
    char text[8192];
    system_read(text, sizeof text, "%s/memory.stat", limits->memory_directory);
    const uint64_t version_1 =
        system_field(text, "total_rss ") + system_field(text, "total_shmem ");
    return version_1 ? version_1 : system_field(text, "anon ") + system_field(text, "shmem ");
}
