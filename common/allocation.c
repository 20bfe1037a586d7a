/* A scheduler that is missing, slow or not understood proves nothing. */
#include "common/allocation.h"

#include "common/clock.h"
#include "common/spawn.h"
#include "common/util.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ANSWER_NS (5 * SECOND_NS)
#define ANSWER_BYTES MIB

/* PBS measures what a job has used at least this often. */
#define PBS_POLL_S 120

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *allocation_id(void)
{
    const char *slurm = variable("SLURM_JOB_ID");
    return slurm ? slurm : variable("PBS_JOBID");
}

static void read_answer(int fd, char *answer)
{
    const uint64_t deadline_ns = clock_now_ns() + ANSWER_NS;
    size_t used = 0;
    for (uint64_t now_ns; used + 1 < ANSWER_BYTES && (now_ns = clock_now_ns()) < deadline_ns;) {
        struct pollfd waited = {.fd = fd, .events = POLLIN};
        if (poll(&waited, 1, (int)((deadline_ns - now_ns) / MS_NS) + 1) <= 0)
            continue;
        const ssize_t got = read(fd, answer + used, ANSWER_BYTES - 1 - used);
        if (got <= 0)
            break;
        used += (size_t)got;
    }
}

/* Users set these for their own listings; they would hide our jobs, or ask before cancelling. */
char **allocation_environment(void)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **entries = calloc(count + 1, sizeof *entries);
    for (size_t i = 0; entries && i < count; i++)
        if (strncmp(environ[i], "SQUEUE_", 7) != 0 && strncmp(environ[i], "SCANCEL_", 8) != 0)
            entries[kept++] = environ[i];
    return entries;
}

char *allocation_ask(const char *const *argv)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    char **environment = allocation_environment();
    const struct spawn spawn = {argv[0], (char *const *)argv, environment,
                                .fds = {0, ends[1], ends[1]}};
    char *answer = calloc(1, 1 + ANSWER_BYTES);
    pid_t pid;
    const bool started = answer && spawn_child(&spawn, &pid, NULL) == 0;
    free(environment);
    close(ends[1]);
    if (started) {
        answer[0] = '\n';
        read_answer(ends[0], answer + 1);
        kill(-pid, SIGKILL);
        while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    close(ends[0]);
    return answer;
}

const char *allocation_field(const char *answer, const char *label)
{
    const char *found = answer ? strstr(answer, label) : NULL;
    if (!found)
        return "";
    found += strlen(label);
    return found + strspn(found, " =");
}

static bool starts_with_word(const char *text, const char *word)
{
    const size_t length = strcspn(text, " \n");
    return length == strlen(word) && memcmp(text, word, length) == 0;
}

static unsigned number(const char *text)
{
    return text ? (unsigned)strtoul(text, NULL, 10) : 0;
}

/* Clusters that share a file system number their jobs alike, and do not know each other's. */
static bool slurm_is_ours(const char *cluster)
{
    if (strcmp(cluster, "-") == 0)
        return true;
    const char *ours = variable("SLURM_CLUSTER_NAME");
    if (ours)
        return strcmp(ours, cluster) == 0;
    char *answer = allocation_ask((const char *[]){"scontrol", "show", "config", NULL});
    const bool same = starts_with_word(allocation_field(answer, "\nClusterName "), cluster);
    free(answer);
    return same;
}

/* A job that ran and is pending was requeued. One that is COMPLETING may still have processes. */
static bool slurm_state_is_over(const char *state)
{
    static const char *const over[] = {"BOOT_FAIL", "CANCELLED",    "COMPLETED",     "DEADLINE",
                                       "FAILED",    "NODE_FAIL",    "OUT_OF_MEMORY", "PENDING",
                                       "PREEMPTED", "REQUEUE_HOLD", "SPECIAL_EXIT",  "TIMEOUT"};
    for (size_t i = 0; i < COUNT_OF(over); i++)
        if (starts_with_word(state, over[i]))
            return true;
    return false;
}

static bool slurm_has_ended(const struct allocation *job)
{
    if (!slurm_is_ours(job->cluster))
        return false;
    const char *ours = variable("SLURM_JOB_ID");
    if (ours && strcmp(ours, job->id) == 0)
        return number(variable("SLURM_RESTART_COUNT")) >= job->run;

    char *answer = allocation_ask((const char *[]){"scontrol", "-o", "show", "job", job->id, NULL});
    if (!answer)
        return false;
    char label[sizeof job->id + 16]; /* the id of an array also lists its other tasks */
    snprintf(label, sizeof label, "\nJobId=%s ", job->id);
    const char *line = strstr(answer, label);
    const bool ended = line ? slurm_state_is_over(allocation_field(line, " JobState=")) ||
                                  number(allocation_field(line, " Restarts=")) >= job->run
                            : strstr(answer, "Invalid job id") != NULL;
    free(answer);
    return ended;
}

static char *pbs_ask(const char *id)
{
    return allocation_ask((const char *[]){"qstat", "-f", id, NULL});
}

/* PBS Pro has the first, Torque the second. */
static unsigned pbs_run(const char *answer)
{
    const unsigned run = number(allocation_field(answer, " run_count "));
    return run ? run : number(allocation_field(answer, " start_count "));
}

static bool pbs_has_ended(const struct allocation *job)
{
    char *answer = pbs_ask(job->id);
    if (!answer)
        return false;
    const char state = *allocation_field(answer, " job_state ");
    const bool ended = state ? strchr("CFHQX", state) || (job->run && pbs_run(answer) > job->run)
                             : strstr(answer, "Unknown Job Id") || strstr(answer, "has finished");
    free(answer);
    return ended;
}

bool allocation_has_ended(const struct allocation *allocation)
{
    if (allocation->id[0] == '-')
        return false;
    if (strcmp(allocation->scheduler, "slurm") == 0)
        return slurm_has_ended(allocation);
    return strcmp(allocation->scheduler, "pbs") == 0 && pbs_has_ended(allocation);
}

static void set_word(char *out, size_t size, const char *word)
{
    if (word && strlen(word) < size && !strpbrk(word, " \t\n\v\f\r"))
        snprintf(out, size, "%s", word);
}

/* salloc's shell has the job's variables, but runs on the login node and can outlive the job. */
static bool in_salloc_shell(const char *host)
{
    const char *submitter = variable("SLURM_SUBMIT_HOST");
    return submitter && strcmp(submitter, host) == 0 && !variable("SLURMD_NODENAME");
}

void allocation_current(const char *host, struct allocation *allocation)
{
    *allocation = (struct allocation){.scheduler = "-", .cluster = "-", .id = "-"};
    if (!in_salloc_shell(host))
        set_word(allocation->id, sizeof allocation->id, allocation_id());
    if (allocation->id[0] == '-')
        return;
    const bool slurm = variable("SLURM_JOB_ID") != NULL;
    set_word(allocation->scheduler, sizeof allocation->scheduler, slurm ? "slurm" : "pbs");
    if (slurm) {
        set_word(allocation->cluster, sizeof allocation->cluster, variable("SLURM_CLUSTER_NAME"));
        allocation->run = 1 + number(variable("SLURM_RESTART_COUNT"));
    } else {
        char *answer = pbs_ask(allocation->id);
        allocation->run = pbs_run(answer);
        free(answer);
    }
}

/* Reads "[[[days-]hours:]minutes:]seconds"; gives -1 for anything else, such as UNLIMITED. */
static long long read_duration(const char *text)
{
    long long days = 0, seconds = 0;
    for (int parts = 0; parts < 4 && isdigit((unsigned char)*text); parts++) {
        char *end;
        const unsigned long part = strtoul(text, &end, 10);
        if (*end == '-')
            days = MIN(part, INT32_MAX);
        else
            seconds = 60 * seconds + MIN(part, INT32_MAX);
        if (*end != '-' && *end != ':')
            return days * 24 * 3600 + seconds;
        text = end + 1;
    }
    return -1;
}

static long long slurm_duration_s(const char *id, const char *format)
{
    char *answer = allocation_ask((const char *[]){"squeue", "-h", "-o", format, "-j", id, NULL});
    char label[64];
    snprintf(label, sizeof label, "\n%s ", id);
    const long long seconds = read_duration(allocation_field(answer, label));
    free(answer);
    return seconds;
}

static long long slurm_end(const char *id)
{
    const char *stated = variable("SLURM_JOB_END_TIME"); /* since Slurm 23.02 */
    if (stated)
        return number(stated);
    if (!variable("SLURM_JOB_NODELIST"))
        return 0;
    const time_t now = time(NULL);
    const long long left_s = slurm_duration_s(id, "%A %L");
    return left_s < 0 ? 0 : now + left_s;
}

/* The time used is up to a poll old. The start is exact, but knows nothing of suspensions. */
static long long pbs_elapsed_s(const char *answer, time_t now)
{
    const long long used_s = read_duration(allocation_field(answer, " resources_used.walltime "));
    const char *start = allocation_field(answer, " stime ");
    struct tm fields = {.tm_isdst = -1};
    if (!strptime(*start ? start : allocation_field(answer, " start_time "), "%a %b %d %T %Y",
                  &fields))
        return MAX(used_s, 0);
    const long long since_s = now - mktime(&fields);
    return MIN(MAX(since_s, used_s), used_s + PBS_POLL_S);
}

static long long pbs_walltime_s(const char *answer)
{
    return read_duration(allocation_field(answer, " Resource_List.walltime "));
}

static long long pbs_end(const char *id)
{
    const time_t now = time(NULL);
    char *answer = pbs_ask(id);
    const long long limit_s = pbs_walltime_s(answer);
    const long long end = limit_s > 0 ? now + limit_s - pbs_elapsed_s(answer, now) : 0;
    free(answer);
    return end;
}

long long allocation_end(void)
{
    const char *id = allocation_id();
    if (!id)
        return 0;
    return variable("SLURM_JOB_ID") ? slurm_end(id) : pbs_end(id);
}

long long allocation_limit_s(void)
{
    const char *id = allocation_id();
    if (!id)
        return 0;
    const bool slurm = variable("SLURM_JOB_ID") != NULL;
    char *answer = slurm ? NULL : pbs_ask(id);
    const long long limit_s = slurm ? slurm_duration_s(id, "%A %l") : pbs_walltime_s(answer);
    free(answer);
    return MAX(limit_s, 0);
}

long long allocation_margin_s(long long left_s)
{
    return MIN(MAX(left_s / 10, LEAST_MARGIN_S), MOST_MARGIN_S);
}
