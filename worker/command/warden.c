#include "worker/command/warden.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/util.h"
#include "worker/command/family.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Leaves time to tidy before the worker, or `inspan down`, kills the executor. */
#define GRACE_NS (2 * SECOND_NS)

#define HOPELESS_NS (60 * SECOND_NS) /* after SIGKILL; a terabyte takes a while to free */
#define LAST_WAIT_NS SECOND_NS       /* the same when stopping */
#define KILL_AGAIN_NS (20 * MS_NS)
#define MEASURE_NS (50 * MS_NS)
#define MEASURE_SHARE 20 /* measuring takes at most one part in this many of the time */
#define LONGEST_NAP_NS (3600 * SECOND_NS)
#define NEVER UINT64_MAX
#define WAKE_SIGNAL SIGURG

/* Signals and exit handlers are the process's, so there is one. */
static struct {
    pthread_mutex_t lock;
    pthread_t thread;
    sigset_t signals;
    void (*tidy)(void);
    uint64_t timeout_ns, memory;
    int warning;
    struct family family;

    pid_t command; /* 0 while none runs */
    uint64_t deadline_ns, measure_ns, kill_ns;
    struct verdict verdict;
} warden = {PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};

void warden_lock(void)
{
    pthread_mutex_lock(&warden.lock);
}

void warden_unlock(void)
{
    pthread_mutex_unlock(&warden.lock);
}

static size_t signal_all(int signal)
{
    return family_signal(&warden.family, warden.command, signal);
}

static void begin_to_end(void)
{
    if (warden.kill_ns != NEVER)
        return;
    signal_all(SIGTERM);
    signal_all(SIGCONT);
    warden.kill_ns = clock_now_ns() + GRACE_NS;
}

/* Keeps the lock for good. The main thread may be reading the command's last words meanwhile. */
static void stop(void)
{
    warden_lock();
    if (warden.command) {
        begin_to_end();
        uint64_t now_ns = clock_now_ns();
        while (signal_all(now_ns < warden.kill_ns ? 0 : SIGKILL) > 0 &&
               now_ns < warden.kill_ns + LAST_WAIT_NS) {
            nanosleep(&(struct timespec){0, KILL_AGAIN_NS / 4}, NULL);
            now_ns = clock_now_ns();
        }
        signal_all(SIGKILL); /* whatever was born during the last look */
    }
    warden.tidy();
}

static void die_of(int signal)
{
    stop();
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(signal);
    _exit(EXIT_FAILURE);
}

/* The main thread may not have noticed yet. */
static bool has_exited(pid_t command)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)command, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

static void check_time(uint64_t now_ns)
{
    if (now_ns < warden.deadline_ns)
        return;
    if (!warden.verdict.kind && !has_exited(warden.command))
        warden.verdict.kind = VERDICT_TIMEOUT;
    warden.deadline_ns = NEVER;
    begin_to_end();
}

static void check_memory(uint64_t now_ns)
{
    if (now_ns < warden.measure_ns)
        return;
    family_look(&warden.family);
    const uint64_t used = family_memory(&warden.family, warden.memory);
    warden.verdict.peak_memory = MAX(warden.verdict.peak_memory, used);
    warden.measure_ns = now_ns + MAX(MEASURE_NS, (clock_now_ns() - now_ns) * MEASURE_SHARE);
    if (used <= warden.memory)
        return;
    if (!warden.verdict.kind)
        warden.verdict.kind = VERDICT_MEMORY;
    warden.measure_ns = NEVER;
    warden.kill_ns = MIN(warden.kill_ns, now_ns);
}

static void check_ending(uint64_t now_ns)
{
    if (now_ns < warden.kill_ns || signal_all(SIGKILL) == 0 ||
        now_ns - warden.kill_ns < HOPELESS_NS)
        return;
    fprintf(stderr, "inspan: a command's process does not end on SIGKILL: it is another user's, or "
                    "waits for a file system or device that does not answer\n");
    warden.tidy();
    _exit(EXIT_FAILURE);
}

/* Nobody wakes the warden when a command starts, which would cost each a system call. So it never
 * sleeps for longer than a new command could take to pass a limit. */
static uint64_t nap_ns(uint64_t now_ns)
{
    uint64_t wake_ns = now_ns + MIN(warden.timeout_ns ? warden.timeout_ns : NEVER, LONGEST_NAP_NS);
    if (warden.memory)
        wake_ns = MIN(wake_ns, now_ns + MEASURE_NS);
    if (warden.command) {
        const uint64_t kill_ns = warden.kill_ns > now_ns ? warden.kill_ns : now_ns + KILL_AGAIN_NS;
        wake_ns = MIN(MIN(wake_ns, kill_ns), MIN(warden.deadline_ns, warden.measure_ns));
    }
    return wake_ns - now_ns;
}

/* Other signals are dropped: a scheduler may send its own warnings to every process of a job. */
static void on_signal(const siginfo_t *info)
{
    const int signal = info->si_signo;
    warden_lock();
    const bool warns = signal == warden.warning && info->si_pid != getpid() &&
                       (signal != SIGTERM || info->si_code == SI_QUEUE);
    if (warns && warden.command && !has_exited(warden.command))
        kill(warden.command, signal);
    warden_unlock();
    if (!warns && (signal == SIGTERM || signal == SIGINT || signal == SIGHUP))
        die_of(signal);
}

static void *keep_watch(void *unused)
{
    for (;;) {
        warden_lock();
        const uint64_t now_ns = clock_now_ns();
        if (warden.command) {
            check_time(now_ns);
            check_memory(now_ns);
            check_ending(now_ns);
        }
        const uint64_t ns = nap_ns(now_ns);
        warden_unlock();
        const struct timespec nap = {(time_t)(ns / SECOND_NS), (long)(ns % SECOND_NS)};
        siginfo_t info;
        if (sigtimedwait(&warden.signals, &info, &nap) > 0)
            on_signal(&info);
    }
    return NULL;
}

int warden_start(void (*tidy)(void), inspan_error *error)
{
    sigfillset(&warden.signals);
    sigdelset(&warden.signals, SIGSEGV);
    sigdelset(&warden.signals, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &warden.signals, NULL);
    sigdelset(&warden.signals, SIGCHLD);
    warden.tidy = tidy;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || atexit(stop) != 0 ||
        (errno = pthread_create(&warden.thread, NULL, keep_watch, NULL)) != 0)
        return error_system(error, "cannot watch over commands");
    return 0;
}

void warden_set_limits(struct limits limits)
{
    warden_lock();
    warden.timeout_ns = MIN(limits.timeout_ms, NEVER / 4 / MS_NS) * MS_NS;
    warden.memory = limits.memory;
    warden.warning = limits.warning;
    warden_unlock();
    pthread_kill(warden.thread, WAKE_SIGNAL);
}

void warden_watch(pid_t command)
{
    const uint64_t now_ns = clock_now_ns();
    warden.command = command;
    warden.deadline_ns = warden.timeout_ns ? now_ns + warden.timeout_ns : NEVER;
    warden.measure_ns = warden.memory ? now_ns + MEASURE_NS : NEVER;
    warden.kill_ns = NEVER;
    warden.verdict = (struct verdict){0};
}

bool warden_end(void)
{
    warden_lock();
    const bool first = warden.kill_ns == NEVER;
    begin_to_end();
    warden_unlock();
    pthread_kill(warden.thread, WAKE_SIGNAL);
    return first;
}

struct verdict warden_release(void)
{
    warden_lock();
    const struct verdict verdict = warden.verdict;
    warden.command = 0;
    warden_unlock();
    return verdict;
}
