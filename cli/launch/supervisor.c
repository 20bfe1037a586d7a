#include "cli/launch/supervisor.h"

#include "cli/launch/command.h"
#include "cli/launch/island.h"
#include "cli/launch/logfile.h"
#include "cli/launch/probe.h"
#include "cli/launch/settle.h"
#include "cli/launch/tenancy.h"
#include "cli/launch/watch.h"
#include "cli/units.h"
#include "common/error.h"
#include "common/log.h"
#include "common/util.h"

#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* Launches are tried until none has lasted one silence for this many, and at least this often. */
#define SILENCES_OF_PATIENCE 20
#define LEAST_RESTARTS 5
#define FIRST_BACKOFF_MS 100

/* With no more than this left of its allocation, a broker stops as soon as it has started. */
#define LEAST_TIME_LEFT_S 6

struct supervisor {
    struct plan *plan;
    int report;
    struct claim *claim; /* an island has none */
    struct inbox inbox;
    struct launch launch;
    bool was_ready, was_restarted, out_of_time;
    bool hopeless;       /* another launch would fare no better */
    uint64_t healthy_ms; /* when a launch that had lasted was last running */
    unsigned restarts;   /* since then */
};

static void send_report(int report, const inspan_error *error)
{
    /* It is written whole, or its reader has gone and does not care. */
    (void)!write(report, error, sizeof *error);
}

/* A broker of ours on another host cannot be proved dead, but its launcher has been ended. */
static bool may_take_over(const struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->plan;
    return supervisor->was_ready && plan_spans_hosts(plan, &plan->shape);
}

static int start_ranks(struct supervisor *supervisor, const struct shape *shape,
                       inspan_error *error)
{
    const struct plan *plan = supervisor->plan;
    struct words command = {0};
    int failure = command_for_ranks(&command, plan, shape, error);
    if (!failure)
        failure = launch_start(&supervisor->launch, plan, plan_launcher(plan, shape), &command,
                               STDOUT_FILENO, error);
    words_fini(&command);
    return failure;
}

static void end_ranks(struct supervisor *supervisor, const struct watch *watch, bool cleanly)
{
    const struct plan *plan = supervisor->plan;
    /* A broker that is asked to end would tell its clients that their jobs are over. */
    if (!cleanly)
        process_signal(watch->broker, SIGKILL);
    /* The launcher takes seconds to end ranks, and is needed only for those of other hosts. */
    if (!cleanly && !plan_spans_hosts(plan, &plan->shape))
        process_kill_descendants();
    struct scratch scratch = supervisor->launch.scratch;
    launch_end(&supervisor->launch, cleanly ? LAUNCHER_GRACE_MS : 0);
    process_kill_descendants();
    scratch_remove(&scratch); /* again: a rank may have outlived the launcher */
}

static int serve(struct supervisor *supervisor, struct watch *watch, inspan_error *error)
{
    const uint64_t ready_ms = now_ms();
    if (!supervisor->was_ready) {
        send_report(supervisor->report, &(inspan_error){0});
        supervisor->was_ready = true;
        supervisor->healthy_ms = ready_ms;
    }
    const int failure = (supervisor->plan->join ? island_follow : watch_run)(watch, error);
    if (now_ms() - ready_ms >= supervisor->plan->silence_ms) {
        supervisor->healthy_ms = now_ms();
        supervisor->restarts = 0;
    }
    return failure;
}

static bool first_is_here(const struct plan *plan, const struct shape *shape)
{
    if (!shape->hosts.count)
        return !plan_spans_hosts(plan, shape);
    return host_is_this(shape->hosts.items[0]) ||
           (plan->roster.on_first_node &&
            roster_find(&plan->roster, shape->hosts.items[0]) == plan->roster.nodes);
}

/* One launch, from start to end. Returns 0 if it stopped cleanly. */
static int run_launch(struct supervisor *supervisor, const struct shape *shape, inspan_error *error)
{
    const struct plan *plan = supervisor->plan;
    struct watch watch = {.plan = plan,
                          .inbox = &supervisor->inbox,
                          .position = logfile_position(),
                          .first_is_here = first_is_here(plan, shape)};
    int failure = start_ranks(supervisor, shape, error);
    if (failure)
        return failure;
    supervisor->inbox.awaited = supervisor->launch.launcher.pid;
    if (!plan->join && record_write(plan, &supervisor->launch, error))
        log_warning("%s", error->message);
    failure = (plan->join ? island_await_joined : watch_start)(&watch, error);
    if (!failure)
        failure = serve(supervisor, &watch, error);
    if (failure && supervisor->was_ready && !watch.hopeless)
        log_warning("%s", error->message);
    end_ranks(supervisor, &watch, !failure);
    if (failure && !plan->join && claim_held(supervisor->claim))
        tenancy_forget_broker(plan->directory, may_take_over(supervisor));
    supervisor->hopeless = watch.hopeless;
    supervisor->out_of_time = watch.out_of_time;
    return failure;
}

static int check_time(const struct supervisor *supervisor, inspan_error *error)
{
    const long long ends_at = supervisor->plan->roster.ends_at;
    if (supervisor->out_of_time || (ends_at && ends_at - time(NULL) <= LEAST_TIME_LEFT_S))
        return error_set(error, INSPAN_ESTOPPED, "the allocation's time has run out");
    return 0;
}

static void back_off(struct supervisor *supervisor)
{
    const uint64_t doubled_ms = (uint64_t)FIRST_BACKOFF_MS << MIN(supervisor->restarts, 20);
    const uint64_t pause_ms =
        supervisor->restarts++ ? MIN(doubled_ms / 2, supervisor->plan->silence_ms) : 0;
    log_info("starting again in %s", units_duration((double)pause_ms / 1e3).text);
    const uint64_t deadline_ms = now_ms() + pause_ms;
    do
        inbox_wait(&supervisor->inbox, deadline_ms);
    while (!supervisor->inbox.wish && now_ms() < deadline_ms);
}

static int restart(struct supervisor *supervisor, inspan_error *error)
{
    struct shape left;
    const bool any = probe_hosts(supervisor->plan, &supervisor->inbox, &left);
    int failure = 0;
    if (!supervisor->inbox.wish)
        failure = any ? run_launch(supervisor, &left, error)
                      : error_set(error, INSPAN_ENOCLUSTER, "no host answers");
    shape_fini(&left);
    return failure;
}

/* After a launch has failed with `error`: restarts until one stops cleanly, or it is hopeless. */
static int persevere(struct supervisor *supervisor, inspan_error *error)
{
    const uint64_t patience_ms = SILENCES_OF_PATIENCE * supervisor->plan->silence_ms;
    while (!supervisor->inbox.wish) {
        if (supervisor->hopeless || check_time(supervisor, error))
            return error->code;
        if (supervisor->restarts >= LEAST_RESTARTS &&
            now_ms() - supervisor->healthy_ms >= patience_ms)
            return error_set(error, INSPAN_ENOCLUSTER, "giving up after %u restarts: %s",
                             supervisor->restarts, error->message);
        back_off(supervisor);
        supervisor->was_restarted = true;
        if (supervisor->claim && !claim_held(supervisor->claim))
            return error_set(error, INSPAN_ENOCLUSTER, "the directory has been taken over");
        if (restart(supervisor, error) == 0)
            break;
    }
    return 0;
}

/* Only trying shows whether this site's MPI and Slurm get on by mpirun or by srun. */
static int run_first_launch(struct supervisor *supervisor, inspan_error *error)
{
    struct plan *plan = supervisor->plan;
    const off_t position = logfile_position();
    const int failure = run_launch(supervisor, &plan->shape, error);
    if (!failure || supervisor->was_ready || supervisor->hopeless)
        return failure;
    if (!supervisor->inbox.wish && settle_on_other_launcher(plan)) {
        log_warning("%s; trying %s", error->message, plan->by_srun ? "srun" : "mpirun");
        if (!plan->join)
            tenancy_forget_broker(plan->directory, true);
        if (run_launch(supervisor, &plan->shape, error) == 0)
            return 0;
        if (supervisor->was_ready || supervisor->hopeless)
            return error->code;
        error_set(error, error->code, "neither mpirun nor srun works: %s", error->message);
    }
    if (check_time(supervisor, error) == 0)
        logfile_quote(position, error);
    return error->code;
}

static int run_launches(struct supervisor *supervisor, inspan_error *error)
{
    int failure = check_time(supervisor, error);
    if (!failure)
        failure = run_first_launch(supervisor, error);
    if (failure && supervisor->was_ready && (failure = persevere(supervisor, error)))
        log_error("%s", error->message);
    return !failure && supervisor->out_of_time ? check_time(supervisor, error) : failure;
}

static int supervise(struct supervisor *supervisor, inspan_error *error)
{
    struct plan *plan = supervisor->plan;
    if (logfile_open(plan->log, error) ||
        (!plan->join && record_write(plan, &supervisor->launch, error)))
        return error->code;
    if (!plan->join)
        tenancy_forget_broker(plan->directory, plan->take_over);
    int failure = settle_plan(plan, error);
    if (!failure)
        failure = run_launches(supervisor, error);
    settle_undo(plan);
    return failure;
}

/* A broker may see thousands of islands, so only a log that tells of trouble stays. */
static int visit(struct supervisor *supervisor, inspan_error *error)
{
    const int failure = supervise(supervisor, error);
    if (!supervisor->was_restarted && (failure != INSPAN_ENOCLUSTER || supervisor->hopeless))
        unlink(supervisor->plan->log);
    return failure;
}

static int occupy(struct supervisor *supervisor, inspan_error *error)
{
    const struct plan *plan = supervisor->plan;
    if (tenancy_begin(plan->directory, plan->take_over, 0, &supervisor->claim, error))
        return error->code;
    const int failure = supervise(supervisor, error);
    /* The log of a cluster that was given up is all that says why. */
    const bool given_up = failure == INSPAN_ENOCLUSTER && supervisor->was_ready;
    tenancy_end(plan->directory, supervisor->claim, plan->until_idle && !given_up);
    return failure;
}

void supervisor_run(struct plan *plan, int report)
{
    /* Whatever a launch leaves running becomes a child of this process, so none is overlooked. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGPIPE, SIG_IGN);
    struct supervisor supervisor = {.plan = plan, .report = report};
    inspan_error error = {0};
    settle_log(plan);
    if (inbox_init(&supervisor.inbox, plan->join ? NULL : plan->directory, &error) == 0) {
        error.code = (plan->join ? visit : occupy)(&supervisor, &error);
        send_report(report, &error);
        inbox_fini(&supervisor.inbox);
    } else {
        send_report(report, &error);
    }
}
