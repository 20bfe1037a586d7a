#include "cli/launch/start.h"

#include "cli/fields.h"
#include "cli/launch/supervisor.h"
#include "cli/launch/watch.h"
#include "cli/units.h"
#include "common/claim.h"
#include "common/error.h"
#include "common/util.h"
#include "transport/directory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long to wait for an owner of the directory that may well be dead. */
#define STRANGER_TIMEOUT_MS 10000

#define IDLE_TIMEOUT_MS 3000

static volatile sig_atomic_t interruption, interruptible;

static void on_signal(int number)
{
    interruption = number;
    if (interruptible)
        kill(interruptible, SIGTERM);
}

int start_interruption(void)
{
    return interruption;
}

static void pass_signals_to(pid_t supervisor)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    interruptible = supervisor;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        sigaction(numbers[i], NULL, &action);
        if (numbers[i] == SIGHUP && action.sa_handler == SIG_IGN)
            continue; /* nohup */
        action = (struct sigaction){.sa_handler = supervisor ? on_signal : SIG_DFL,
                                    .sa_flags = SA_RESTART};
        sigaction(numbers[i], &action, NULL);
    }
}

static _Noreturn void become_supervisor(struct plan *plan, const int report[2])
{
    close(report[0]);
    setsid();
    if (plan->foreground)
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    const int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    supervisor_run(plan, report[1]);
    exit(0);
}

static int fork_supervisor(struct plan *plan, struct start *start, inspan_error *error)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return error_system(error, "cannot make a pipe");
    /* Until both sides are ready for them. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    const pid_t pid = fork();
    if (pid == 0)
        become_supervisor(plan, report);
    const int failure = pid < 0 ? error_system(error, "cannot start a supervisor") : 0;
    close(report[1]);
    if (failure) {
        close(report[0]);
    } else {
        *start = (struct start){pid, report[0]};
        pass_signals_to(pid);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static int read_report(const struct start *start, inspan_error *error)
{
    if (read(start->report, error, sizeof *error) != sizeof *error)
        return error_set(error, INSPAN_ENOCLUSTER, "the cluster's supervisor has died");
    return error->code;
}

static void reap_supervisor(struct start *start)
{
    pass_signals_to(0);
    waitpid(start->supervisor, NULL, 0);
    close(start->report);
    *start = (struct start){0};
}

int start_await_end(struct start *start, inspan_error *error)
{
    const int failure = read_report(start, error);
    reap_supervisor(start);
    return failure;
}

static int launch(struct plan *plan, struct start *start, inspan_error *error)
{
    if (plan_check_manners(plan, error) || fork_supervisor(plan, start, error))
        return error->code;
    const int failure = read_report(start, error);
    if (failure)
        reap_supervisor(start);
    return failure;
}

static void add_rank(struct shape *shape, const json_t *rank)
{
    shape->ranks = MAX(shape->ranks, (unsigned)field_count(rank, "rank") + 1);
    if (!words_contain(&shape->hosts, field_text(rank, "host")))
        words_add(&shape->hosts, field_text(rank, "host"));
}

static struct shape observed_shape(const json_t *status)
{
    struct shape shape = {0};
    add_rank(&shape, json_object_get(status, "broker"));
    size_t i;
    const json_t *worker;
    json_array_foreach (json_object_get(status, "workers"), i, worker)
        add_rank(&shape, worker);
    return shape;
}

static bool satisfies(const struct shape *shape, const struct shape *wanted)
{
    if (wanted->ranks && wanted->ranks != shape->ranks)
        return false;
    for (size_t i = 0; i < wanted->hosts.count; i++)
        if (!words_contain(&shape->hosts, wanted->hosts.items[i]))
            return false;
    return !wanted->hosts.count || wanted->hosts.count == shape->hosts.count;
}

/* Hosts may call themselves by other names, so what the cluster was asked to be counts too. */
static int check_shape(const struct plan *plan, const struct record *record, const json_t *status,
                       inspan_error *error)
{
    struct shape observed = observed_shape(status);
    int failure = 0;
    if (!satisfies(&observed, &plan->shape) && !satisfies(&record->shape, &plan->shape)) {
        char *hosts = words_join(&observed.hosts, "");
        failure = error_set(error, INSPAN_EINVAL,
                            "the cluster of %s is already up, with %s on %.300s; stop it with "
                            "`inspan down`, or give another --dir",
                            plan->directory, units_count(observed.ranks, "rank").text, hosts);
        free(hosts);
    }
    shape_fini(&observed);
    return failure;
}

static int check_resources(const struct plan *plan, const struct record *record,
                           inspan_error *error)
{
    for (size_t i = 0; i < plan->resources.count; i++)
        if (!words_contain(&record->resources, plan->resources.items[i]))
            return error_set(error, INSPAN_EINVAL,
                             "the cluster of %s is already up, and not by `inspan up --resource "
                             "%s`; stop it with `inspan down`, or give another --dir",
                             plan->directory, plan->resources.items[i]);
    return 0;
}

/* Gives INSPAN_ENOCLUSTER if no broker answers. */
static int use_running(const struct plan *plan, const struct record *record, inspan_error *error)
{
    struct address address;
    if (directory_read_address(plan->directory, &address, NULL))
        return INSPAN_ENOCLUSTER;
    const bool shaped = plan->shape.ranks || plan->shape.hosts.count;
    json_t *status =
        query_ask(plan->directory, shaped ? "status" : "summary", QUERY_TIMEOUT_MS, error);
    if (!status)
        return error->code == INSPAN_EPROTOCOL ? INSPAN_EPROTOCOL : INSPAN_ENOCLUSTER;
    const int failure = field_flag(json_object_get(status, "broker"), "draining")
                            ? error_set(error, INSPAN_EBUSY, "its last cluster is still draining")
                            : check_shape(plan, record, status, error);
    json_decref(status);
    return failure ? failure : check_resources(plan, record, error);
}

/* Gives INSPAN_EBUSY, and what to say if that lasts, while the directory has another owner. */
static int try_once(struct plan *plan, const struct record *record, struct start *start,
                    inspan_error *error)
{
    const char *directory = plan->directory;
    const int failure = use_running(plan, record, error);
    if (failure != INSPAN_ENOCLUSTER)
        return failure;
    if (record_is_running_here(record))
        return error_set(error, INSPAN_EBUSY,
                         "it has one that does not answer; see its log, or run `inspan down`");
    if (!plan->take_over &&
        (claim_is_live(directory, SUPERVISOR_CLAIM) || claim_is_live(directory, BROKER_CLAIM)))
        return error_set(error, INSPAN_EBUSY,
                         "it belongs to a cluster that does not answer here; run `inspan down` on "
                         "that cluster's host or, if you are sure that it is gone, give "
                         "--take-over");
    return launch(plan, start, error);
}

/* A program that has just ended leaves a cluster that is about to; nobody who asks for one that
 * stays wants that. */
static void outwait_idle_cluster(const char *directory)
{
    struct record record;
    if (record_read(directory, &record) && record.until_idle && record_is_running_here(&record))
        process_await(record.supervisor, IDLE_TIMEOUT_MS);
    record_fini(&record);
}

int start_cluster(struct plan *plan, struct start *start, inspan_error *error)
{
    if (!plan->until_idle)
        outwait_idle_cluster(plan->directory);
    const uint64_t since_ms = now_ms();
    uint64_t deadline_ms = since_ms + STRANGER_TIMEOUT_MS;
    int failure;
    for (;; nap(since_ms)) {
        struct record record;
        record_read(plan->directory, &record);
        if (record_is_running_here(&record))
            deadline_ms = since_ms + START_TIMEOUT_MS + STRANGER_TIMEOUT_MS;
        failure = try_once(plan, &record, start, error);
        start->until_idle = !start->supervisor && record.until_idle;
        record_fini(&record);
        if (failure != INSPAN_EBUSY || interruption || now_ms() >= deadline_ms)
            break;
    }
    if (!failure || failure == INSPAN_EINVAL || failure == INSPAN_ESTOPPED)
        return failure;
    return error_set(error, INSPAN_ENOCLUSTER, "cannot start a cluster in %s: %s", plan->directory,
                     error->message);
}

int start_island(struct plan *plan, struct start *start, inspan_error *error)
{
    /* With no address but a claim, the broker is being restarted, and the relay waits for it. */
    struct address address;
    const int absent = directory_read_address(plan->directory, &address, error);
    if (absent &&
        (absent != INSPAN_ENOCLUSTER || !claim_is_live(plan->directory, SUPERVISOR_CLAIM)))
        return absent;
    if (!absent && !address.port && !host_is_this(address.host))
        return error_set(error, INSPAN_EINVAL,
                         "the broker of %s takes nobody from beyond %s; start it with `inspan up "
                         "--listen`",
                         plan->directory, address.host);
    return launch(plan, start, error);
}

void start_close_inherited(void)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) == 0)
        return;
#endif
    for (long fd = sysconf(_SC_OPEN_MAX) - 1; fd > STDERR_FILENO; fd--)
        close((int)fd);
}
