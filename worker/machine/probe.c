#include "worker/machine/probe.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/spawn.h"
#include "common/util.h"
#include "worker/machine/drivers.h"
#include "worker/machine/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT_VARIABLE "INSPAN_OPENCL_TIMEOUT_MS"
#define TIMEOUT_MS 10000
#define TIMEOUT_PER_GPU_MS 5000 /* a driver wakes idle GPUs one by one */

/* The drivers get one filter each, as they will on a lane. */
static int spawn_prober(struct probe *probe, const struct visibility *visibility, int fd,
                        inspan_error *error)
{
    size_t inherited = 0;
    while (environ[inherited])
        inherited++;
    char **envp = must_alloc(VISIBILITY_MAX_ENTRIES + inherited + 1, sizeof *envp);
    const size_t owned = visibility_entries(visibility, envp);
    for (size_t i = 0, count = owned; i < inherited; i++)
        if (!system_entry_matches(environ[i], visibility_variables))
            envp[count++] = environ[i];
    const struct spawn spawn = {
        .path = "/proc/self/exe",
        .argv = (char *[]){program_invocation_name, PROBE_ARGUMENT, NULL},
        .envp = envp,
        .fds = {[PROBE_FD] = fd},
    };
    const int code = spawn_child(&spawn, &probe->pid, error);
    for (size_t i = 0; i < owned; i++)
        free(envp[i]);
    free(envp);
    return code;
}

void probe_start(struct probe *probe, enum opencl_devices wanted,
                 const struct visibility *visibility)
{
    char *note = probe->report.note;
    const size_t note_size = sizeof probe->report.note;
    const char *reason = wanted == OPENCL_NONE ? "" : drivers_rule_out(wanted);
    if (reason) {
        snprintf(note, note_size, "%s", reason);
        return;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        snprintf(note, note_size, "cannot probe OpenCL: %s", strerror(errno));
        return;
    }
    probe->fd = ends[0];
    probe->started_ns = clock_now_ns();
    inspan_error error;
    if (spawn_prober(probe, visibility, ends[1], &error) != 0) {
        snprintf(note, note_size, "cannot probe OpenCL: %.200s", error.message);
        probe->pid = 0;
        close(ends[0]);
    }
    close(ends[1]);
}

/* A process that is stuck inside a kernel driver outlives SIGKILL, so the wait has an end. */
int probe_stop(struct probe *probe)
{
    if (!probe->pid)
        return -1;
    kill(-probe->pid, SIGKILL);
    close(probe->fd);
    int status = -1;
    const uint64_t deadline_ns = clock_now_ns() + SECOND_NS;
    while (waitpid(probe->pid, &status, WNOHANG) == 0 && clock_now_ns() < deadline_ns)
        usleep(200);
    probe->pid = 0;
    return status;
}

/* Returns 0, ETIMEDOUT, or EPIPE if the child ended first. */
static int read_report(struct probe *probe, uint64_t deadline_ns)
{
    for (size_t have = 0; have < sizeof probe->report;) {
        const uint64_t now_ns = clock_now_ns();
        const int left_ms = now_ns < deadline_ns ? (int)((deadline_ns - now_ns) / MS_NS) : 0;
        const int ready = poll(&(struct pollfd){.fd = probe->fd, .events = POLLIN}, 1, left_ms);
        if (ready == 0)
            return ETIMEDOUT;
        const ssize_t got =
            ready < 0 ? -1
                      : read(probe->fd, (char *)&probe->report + have, sizeof probe->report - have);
        if (got > 0)
            have += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return EPIPE;
    }
    return 0;
}

void probe_finish(struct probe *probe)
{
    if (!probe->pid)
        return;
    uint64_t timeout_ms = MIN(system_variable(TIMEOUT_VARIABLE), INT_MAX);
    if (!timeout_ms)
        timeout_ms = TIMEOUT_MS + (uint64_t)TIMEOUT_PER_GPU_MS * drivers_count_files(NULL);
    const int failure = read_report(probe, probe->started_ns + timeout_ms * MS_NS);
    const int status = probe_stop(probe);
    if (!failure)
        return;
    struct probe_report *report = &probe->report;
    char how[96] = "ended";
    report->count = 0;
    if (status != -1)
        spawn_describe_status(how, sizeof how, status);
    if (failure == ETIMEDOUT)
        snprintf(report->note, sizeof report->note,
                 "an OpenCL driver did not answer in %" PRIu64 " ms (" TIMEOUT_VARIABLE
                 " allows more)",
                 timeout_ms);
    else
        snprintf(report->note, sizeof report->note, "an OpenCL driver crashed: the probe %s", how);
}
