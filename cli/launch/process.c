#include "cli/launch/process.h"

#include "cli/events.h"
#include "common/smallfile.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* SIGKILL does not end a process that is stuck in a driver or a dead file system. */
#define KILL_TIMEOUT_MS 3000

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_SESSION = 6,
    STAT_THREADS = 20,
    STAT_STARTED = 22,
};

struct stat_line {
    char name[64];
    long long fields[STAT_STARTED + 1];
};

/* False unless the process is running. */
static bool read_stat(pid_t pid, struct stat_line *line)
{
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (smallfile_read(path, text, sizeof text) < 0)
        return false;
    const char *name = strchr(text, '(');
    char *at = strrchr(text, ')');
    if (!name || !at || strlen(at) < 3)
        return false;
    snprintf(line->name, sizeof line->name, "%.*s", (int)(at - name - 1), name + 1);
    const char state = at[2];
    at += 3;
    for (int field = STAT_PARENT; field <= STAT_STARTED; field++)
        line->fields[field] = strtoll(at, &at, 10);
    return (state != 'Z' && state != 'X') || line->fields[STAT_THREADS] > 1;
}

struct process process_find(pid_t pid, const char *name)
{
    struct stat_line line;
    if (!read_stat(pid, &line) || (name && strcmp(line.name, name) != 0))
        return (struct process){0};
    return (struct process){pid, line.fields[STAT_STARTED]};
}

/* PBS's daemon outlives its jobs, so there it is that daemon's child. */
struct process process_find_anchor(void)
{
    struct process below = {0};
    struct stat_line line;
    for (pid_t pid = getppid(); pid > 0 && read_stat(pid, &line);
         pid = (pid_t)line.fields[STAT_PARENT]) {
        if (strcmp(line.name, "pbs_mom") == 0)
            return below;
        below = (struct process){pid, line.fields[STAT_STARTED]};
        if (strcmp(line.name, "slurmstepd") == 0 || strcmp(line.name, "salloc") == 0)
            return below;
    }
    return (struct process){0};
}

bool process_is_running(struct process process)
{
    const struct process now = process_find(process.pid, NULL);
    return now.pid && now.started == process.started;
}

void process_signal(struct process process, int signal)
{
    if (process_is_running(process) && kill(process.pid, signal) == 0)
        kill(process.pid, SIGCONT);
}

bool process_await(struct process process, uint64_t timeout_ms)
{
    for (const uint64_t since_ms = now_ms(); process_is_running(process); nap(since_ms))
        if (now_ms() - since_ms >= timeout_ms)
            return false;
    return true;
}

/* The next process of the listing, which may be NULL, that has `value` in `field`; or 0. */
static pid_t next_matching(DIR *processes, int field, pid_t value, struct stat_line *line)
{
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && read_stat(pid, line) && line->fields[field] == value)
            return pid;
    }
    return 0;
}

struct process process_first_child(pid_t parent, const char *name)
{
    DIR *processes = opendir("/proc");
    struct process first = {0};
    struct stat_line line;
    for (pid_t pid; (pid = next_matching(processes, STAT_PARENT, parent, &line));)
        if (strcmp(line.name, name) == 0 &&
            (!first.pid || line.fields[STAT_STARTED] < first.started))
            first = (struct process){pid, line.fields[STAT_STARTED]};
    if (processes)
        closedir(processes);
    return first;
}

/* Kills those that have `value` in `field`. Returns whether there were any. */
static bool kill_matching(int field, pid_t value)
{
    DIR *processes = opendir("/proc");
    bool found = false;
    struct stat_line line;
    for (pid_t pid; (pid = next_matching(processes, field, value, &line));)
        found |= kill(pid, SIGKILL) == 0;
    if (processes)
        closedir(processes);
    return found;
}

void process_kill_session(struct process leader)
{
    if (!process_is_running(leader))
        return;
    const uint64_t since_ms = now_ms();
    while (kill_matching(STAT_SESSION, leader.pid) && now_ms() - since_ms < KILL_TIMEOUT_MS)
        nap(since_ms);
}

/* Reaps those that have ended. */
static bool has_children(void)
{
    pid_t reaped;
    do
        reaped = waitpid(-1, NULL, WNOHANG);
    while (reaped > 0);
    return reaped == 0;
}

void process_kill_descendants(void)
{
    const uint64_t since_ms = now_ms();
    while (has_children() && now_ms() - since_ms < KILL_TIMEOUT_MS) {
        kill_matching(STAT_PARENT, getpid());
        nap(since_ms);
    }
}
