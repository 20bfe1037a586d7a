#include "cli/launch/process.h"

#include "cli/events.h"
#include "common/procstat.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* SIGKILL does not end a process that is stuck in a driver or a dead file system. */
#define KILL_TIMEOUT_MS 3000

/* False unless the process is running. */
static bool read_stat(pid_t pid, struct procstat *line)
{
    return procstat_read(pid, line) && line->running;
}

struct process process_find(pid_t pid, const char *name)
{
    struct procstat line;
    if (!read_stat(pid, &line) || (name && strcmp(line.name, name) != 0))
        return (struct process){0};
    return (struct process){pid, line.fields[PROCSTAT_STARTED]};
}

/* PBS's daemon outlives its jobs, so there it is that daemon's child. */
struct process process_find_anchor(void)
{
    struct process below = {0};
    struct procstat line;
    for (pid_t pid = getppid(); pid > 0 && read_stat(pid, &line);
         pid = (pid_t)line.fields[PROCSTAT_PARENT]) {
        if (strcmp(line.name, "pbs_mom") == 0)
            return below;
        below = (struct process){pid, line.fields[PROCSTAT_STARTED]};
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
static pid_t next_matching(DIR *processes, int field, pid_t value, struct procstat *line)
{
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && read_stat(pid, line) && line->fields[field] == value)
            return pid;
    }
    return 0;
}

struct process process_first_child(pid_t parent, const char *name, pid_t except)
{
    DIR *processes = opendir("/proc");
    struct process first = {0};
    struct procstat line;
    for (pid_t pid; (pid = next_matching(processes, PROCSTAT_PARENT, parent, &line));)
        if (pid != except && strcmp(line.name, name) == 0 &&
            (!first.pid || line.fields[PROCSTAT_STARTED] < first.started))
            first = (struct process){pid, line.fields[PROCSTAT_STARTED]};
    if (processes)
        closedir(processes);
    return first;
}

/* Kills those that have `value` in `field`. Returns whether there were any. */
static bool kill_matching(int field, pid_t value)
{
    DIR *processes = opendir("/proc");
    bool found = false;
    struct procstat line;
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
    while (kill_matching(PROCSTAT_SESSION, leader.pid) && now_ms() - since_ms < KILL_TIMEOUT_MS)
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
        kill_matching(PROCSTAT_PARENT, getpid());
        nap(since_ms);
    }
}
