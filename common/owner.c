#include "common/owner.h"

#include "common/procstat.h"
#include "common/smallfile.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void make_word(char *text)
{
    text[strcspn(text, "\n")] = '\0';
    if (!*text)
        memcpy(text, "-", 2);
    for (; *text; text++)
        if (isspace((unsigned char)*text))
            *text = '_';
}

/* Where this process is: all of `owner` that gives a pid its meaning. */
static void find_place(struct owner *owner)
{
    *owner = (struct owner){0};
    gethostname(owner->host, sizeof owner->host - 1);
    smallfile_read("/proc/sys/kernel/random/boot_id", owner->boot, sizeof owner->boot);
    if (readlink("/proc/self/ns/pid", owner->pid_space, sizeof owner->pid_space - 1) < 0)
        owner->pid_space[0] = '\0';
    make_word(owner->host);
    make_word(owner->boot);
    make_word(owner->pid_space);
}

void owner_self(struct owner *owner)
{
    find_place(owner);
    snprintf(owner->pid, sizeof owner->pid, "%d", getpid());
    struct procstat stat;
    if (procstat_read(getpid(), &stat))
        snprintf(owner->started, sizeof owner->started, "%lld", stat.fields[PROCSTAT_STARTED]);
    make_word(owner->started);
    allocation_current(owner->host, &owner->allocation);
}

void owner_format(const struct owner *owner, char text[OWNER_TEXT_BYTES])
{
    const struct allocation *job = &owner->allocation;
    snprintf(text, OWNER_TEXT_BYTES, "%s %s %s %s %s %s %s %s %u\n", owner->host, owner->pid,
             owner->started, owner->boot, owner->pid_space, job->scheduler, job->cluster, job->id,
             job->run);
}

bool owner_parse(const char *text, struct owner *owner)
{
    struct allocation *job = &owner->allocation;
    char run[10];
    if (sscanf(text, "%64s %9[0-9] %23s %39s %31s %7s %63s %127s %9[0-9]", owner->host, owner->pid,
               owner->started, owner->boot, owner->pid_space, job->scheduler, job->cluster, job->id,
               run) != 9)
        return false;
    job->run = (unsigned)strtoul(run, NULL, 10);
    return true;
}

static bool known_to_differ(const char *a, const char *b)
{
    return strcmp(a, "-") != 0 && strcmp(b, "-") != 0 && strcmp(a, b) != 0;
}

static bool process_is_gone(const struct owner *owner)
{
    const pid_t pid = (pid_t)strtol(owner->pid, NULL, 10);
    struct procstat stat;
    if (!procstat_read(pid, &stat)) /* /proc may hide other users' processes */
        return kill(pid, 0) != 0 && errno == ESRCH;
    char started[sizeof owner->started];
    snprintf(started, sizeof started, "%lld", stat.fields[PROCSTAT_STARTED]);
    return !stat.running || known_to_differ(started, owner->started);
}

bool owner_is_gone(const struct owner *owner)
{
    struct owner here;
    find_place(&here);
    if (strcmp(owner->host, here.host) == 0) {
        if (known_to_differ(owner->boot, here.boot))
            return true;
        if (strcmp(owner->pid_space, here.pid_space) == 0)
            return process_is_gone(owner);
    }
    return allocation_has_ended(&owner->allocation);
}
