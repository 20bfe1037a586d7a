#include "worker/command/follow.h"

#include "common/clock.h"
#include "worker/command/warden.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_NS (100 * MS_NS) /* for output, and for earlier results */
#define LINGER_NS SECOND_NS       /* for such as the gzip of `tee >(gzip >log.gz)` */
#define NEVER UINT64_MAX

struct follower {
    pid_t command; /* 0 once it has been reaped */
    struct capture *capture;
    inspan_buffer *earlier;
    Command__Result *result;
    uint64_t flush_ns, send_ns;
    uint64_t linger_ns; /* on a clock that stands still while sending blocks */
};

int follow_open(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * (SECOND_NS / US_NS) + (uint64_t)time.tv_usec;
}

/* Returns whether any process is left. */
static bool reap(struct follower *follower)
{
    Command__Result *result = follower->result;
    int status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        result->user_us += microseconds(usage.ru_utime);
        result->system_us += microseconds(usage.ru_stime);
        result->peak_memory = MAX(result->peak_memory, (uint64_t)usage.ru_maxrss * KIB);
        if (pid != follower->command)
            continue;
        follower->command = 0;
        follower->linger_ns = clock_now_ns() - follower->capture->blocked_ns + LINGER_NS;
        result->signal = WIFSIGNALED(status) ? (uint32_t)WTERMSIG(status) : 0;
        result->exit_status = WIFEXITED(status) ? (uint32_t)WEXITSTATUS(status) : 0;
    }
    return pid == 0;
}

static bool is_due(uint64_t *due_ns, uint64_t now_ns)
{
    if (now_ns < *due_ns)
        return false;
    *due_ns = NEVER;
    return true;
}

static void keep_time(struct follower *follower)
{
    struct capture *capture = follower->capture;
    const uint64_t now_ns = clock_now_ns();
    if (is_due(&follower->flush_ns, now_ns))
        task_flush(capture->task, follower->earlier);
    if (is_due(&follower->linger_ns, now_ns - capture->blocked_ns) && warden_end())
        capture_remark(capture, "inspan: ending the processes that the command left running\n");
    if (is_due(&follower->send_ns, now_ns))
        capture_send(capture);
    if (follower->send_ns == NEVER && capture_holds(capture))
        follower->send_ns = now_ns + PATIENCE_NS;
}

static int patience_ms(const struct follower *follower)
{
    uint64_t due_ns = MIN(follower->flush_ns, follower->send_ns);
    if (follower->linger_ns != NEVER)
        due_ns = MIN(due_ns, follower->linger_ns + follower->capture->blocked_ns);
    const uint64_t now_ns = clock_now_ns();
    return due_ns == NEVER ? -1 : (int)((MAX(due_ns, now_ns) - now_ns + MS_NS - 1) / MS_NS);
}

/* The executor holds the pipes' other ends too, so a command's exit wakes it only once. */
void follow(int children, pid_t command, struct capture *capture, inspan_buffer *earlier,
            Command__Result *result)
{
    struct follower follower = {command, capture, earlier, result, clock_now_ns() + PATIENCE_NS,
                                NEVER,   NEVER};
    struct pollfd fds[] = {
        {capture->pipes[0].reader, POLLIN}, {capture->pipes[1].reader, POLLIN}, {children, POLLIN}};
    for (;; keep_time(&follower)) {
        if (poll(fds, COUNT_OF(fds), patience_ms(&follower)) <= 0)
            continue;
        for (int stream = 0; stream < CAPTURE_STREAMS; stream++)
            if (fds[stream].revents)
                capture_read(capture, stream, fds[stream].fd);
        struct signalfd_siginfo signal;
        if (fds[CAPTURE_STREAMS].revents && read(children, &signal, sizeof signal) > 0 &&
            !reap(&follower))
            return;
    }
}
