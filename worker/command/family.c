#include "worker/command/family.h"

#include "common/alloc.h"
#include "common/procstat.h"
#include "common/smallfile.h"
#include "common/util.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum kin {
    KIN_UNKNOWN, /* so it stays if an ancestor ends during the look */
    KIN_STRANGER,
    KIN_MEMBER,
};

struct process {
    struct member member;
    ino_t entry; /* in /proc; a later process with its number gets another */
    enum kin kin;
};

static ssize_t read_entry(pid_t pid, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return smallfile_read(path, text, size);
}

static bool read_member(struct member *member)
{
    struct procstat stat;
    if (!procstat_read(member->pid, &stat))
        return false;
    member->parent = (pid_t)stat.fields[PROCSTAT_PARENT];
    member->group = (pid_t)stat.fields[PROCSTAT_GROUP];
    member->ended = !stat.running;
    member->resident = (uint64_t)stat.fields[PROCSTAT_RESIDENT] * (uint64_t)getpagesize();
    return true;
}

static int compare_processes(const void *a, const void *b)
{
    return ((const struct process *)a)->member.pid - ((const struct process *)b)->member.pid;
}

static const struct process *find(const struct family *family, pid_t pid)
{
    const struct process key = {.member.pid = pid};
    return family->seen_count
               ? bsearch(&key, family->seen, family->seen_count, sizeof key, compare_processes)
               : NULL;
}

static void list_processes(struct family *family)
{
    struct process *seen = NULL;
    size_t count = 0, capacity = 0;
    DIR *listing = opendir("/proc");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct process process = {{(pid_t)strtol(entry->d_name, NULL, 10)}, entry->d_ino};
        const struct process *known = find(family, process.member.pid);
        if (known && known->kin == KIN_STRANGER && known->entry == process.entry)
            process.kin = KIN_STRANGER;
        else if (process.member.pid <= 0 || !read_member(&process.member))
            continue;
        if (count == capacity)
            seen = must(reallocarray(seen, capacity = 2 * capacity + 256, sizeof *seen));
        seen[count++] = process;
    }
    if (listing)
        closedir(listing);
    if (seen)
        qsort(seen, count, sizeof *seen, compare_processes);
    free(family->seen);
    family->seen = seen;
    family->seen_count = count;
}

static enum kin kin_by_parent(const struct family *family, pid_t parent, pid_t self)
{
    if (parent == self)
        return KIN_MEMBER;
    if (parent <= 1)
        return KIN_STRANGER;
    const struct process *process = find(family, parent);
    return process ? process->kin : KIN_UNKNOWN;
}

/* Parents mostly have lower numbers than their children, so this takes few passes. */
void family_look(struct family *family)
{
    list_processes(family);
    free(family->members);
    family->members = must_alloc(family->seen_count + 1, sizeof *family->members);
    family->count = 0;
    const pid_t self = getpid();
    for (bool progress = true; progress;) {
        progress = false;
        for (size_t i = 0; i < family->seen_count; i++) {
            struct process *process = &family->seen[i];
            if (process->kin != KIN_UNKNOWN)
                continue;
            process->kin = kin_by_parent(family, process->member.parent, self);
            progress |= process->kin != KIN_UNKNOWN;
            if (process->kin == KIN_MEMBER)
                family->members[family->count++] = process->member;
        }
    }
}

size_t family_signal(struct family *family, pid_t group, int signal)
{
    family_look(family);
    size_t living = 0;
    bool in_group = false;
    for (size_t i = 0; i < family->count; i++) {
        const struct member *member = &family->members[i];
        living += !member->ended;
        if (group && member->group == group)
            in_group = true;
        else
            kill(member->pid, signal);
    }
    if (in_group)
        kill(-group, signal);
    return living;
}

/* Its part of the pages that it maps, where the kernel tells that. */
static uint64_t proportional_memory(const struct member *member)
{
    char text[2048];
    const char *line = read_entry(member->pid, "smaps_rollup", text, sizeof text) > 0
                           ? strstr(text, "\nPss:")
                           : NULL;
    if (line)
        return strtoull(line + strlen("\nPss:"), NULL, 10) * KIB;
    struct member now = *member;
    return read_member(&now) ? now.resident : 0;
}

uint64_t family_memory(const struct family *family, uint64_t limit)
{
    uint64_t sum = 0, largest = 0;
    for (size_t i = 0; i < family->count; i++) {
        sum += family->members[i].resident;
        largest = MAX(largest, family->members[i].resident);
    }
    if (sum <= limit || family->count == 1)
        return sum;
    sum = 0;
    for (size_t i = 0; i < family->count; i++)
        sum += proportional_memory(&family->members[i]);
    return MAX(sum, largest);
}

void family_fini(struct family *family)
{
    free(family->members);
    free(family->seen);
    *family = (struct family){0};
}
