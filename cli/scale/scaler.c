#include "cli/scale/scaler.h"

#include "cli/fields.h"
#include "cli/launch/record.h"
#include "cli/output.h"
#include "cli/query.h"
#include "cli/scale/demand.h"
#include "common/alloc.h"
#include "common/claim.h"
#include "common/error.h"
#include "common/log.h"
#include "proto/limits.h"
#include "transport/directory.h"

#include <signal.h>

#define TICK_MS 1000
#define LOST_MS ((uint64_t)SILENCES_TO_WAIT * DEFAULT_SILENCE_MS)

struct scaler {
    struct holdings *holdings;
    bool owns_broker, stopped;
    long long broker_pid; /* 0 while none answers */
    uint64_t heard_ms;
    json_t *misfits; /* the ids of jobs that were reported as such */
    inspan_error error;
};

static json_t *ask(const struct scaler *scaler, const char *request, inspan_error *error)
{
    return query_ask(scaler->holdings->directory, request, QUERY_TIMEOUT_MS, error);
}

/* The caller finishes the reply. `options` ends in NULL. */
static struct reply run_self(const struct holdings *holdings, const char *const *options)
{
    struct words command = {0};
    words_add(&command, holdings->self);
    words_extend(&command, options);
    WORDS_ADD(&command, "--dir", holdings->directory);
    return tool_run(&command, NULL);
}

static void ensure_broker(struct scaler *scaler)
{
    const struct holdings *holdings = scaler->holdings;
    struct address address;
    json_t *answer = ask(scaler, "summary", NULL);
    if (!answer) {
        struct reply reply = run_self(holdings, TEXTS("up", "--no-workers", "--listen", "--json"));
        answer = json_loads(reply.output, 0, NULL);
        scaler->owns_broker = field_flag(answer, "started");
        if (!reply.succeeded)
            error_set(&scaler->error, INSPAN_ENOCLUSTER, "cannot start a broker: %s", reply.errors);
        reply_fini(&reply);
    } else if (directory_read_address(holdings->directory, &address, NULL) == 0 && !address.port) {
        log_warning("only allocations on %s can join this broker; start it with --listen",
                    address.host);
    }
    json_decref(answer);
    scaler->heard_ms = now_ms();
}

static void release_broker(const struct scaler *scaler)
{
    json_t *summary = scaler->owns_broker ? ask(scaler, "summary", NULL) : NULL;
    if (!summary)
        return;
    bool used = field_count(json_object_get(summary, "broker"), "clients") > 0;
    size_t i;
    const json_t *job;
    json_array_foreach (json_object_get(summary, "jobs"), i, job)
        used |= demand_counts(job);
    json_decref(summary);
    if (used) {
        log_warning("the broker of %s stays up, since it is in use", scaler->holdings->directory);
        return;
    }
    struct reply reply = run_self(scaler->holdings, TEXTS("down"));
    if (!reply.succeeded)
        log_warning("cannot stop the broker: %s", reply.errors);
    reply_fini(&reply);
}

/* A broker that stops in good order takes its address along. */
static void miss_broker(struct scaler *scaler, const inspan_error *cause)
{
    const char *directory = scaler->holdings->directory;
    struct address address;
    if (claim_is_live(directory, SUPERVISOR_CLAIM))
        scaler->heard_ms = now_ms();
    else if (directory_read_address(directory, &address, NULL) == INSPAN_ENOCLUSTER)
        scaler->stopped = true;
    else if (now_ms() - scaler->heard_ms >= LOST_MS)
        scaler->error = *cause;
    if (scaler->broker_pid && !scaler->stopped)
        log_warning("waiting for the broker: %s", cause->message);
    scaler->broker_pid = 0;
}

/* Each new broker must be told that workers may come, or it fails the jobs that fit none. */
static void greet_broker(struct scaler *scaler, const json_t *broker)
{
    scaler->heard_ms = now_ms();
    if (field_count(broker, "pid") == scaler->broker_pid)
        return;
    json_t *answer = ask(scaler, "elastic", NULL);
    if (answer && !scaler->holdings->quiet)
        log_info("scaling the cluster of %s, up to %u allocations", scaler->holdings->directory,
                 scaler->holdings->policy.most);
    scaler->broker_pid = answer ? field_count(broker, "pid") : 0;
    json_decref(answer);
}

static void report_misfits(struct scaler *scaler, const json_t *jobs)
{
    json_t *misfits = must(json_object());
    const json_t *kinds = scaler->holdings->kinds, *job;
    size_t i;
    json_array_foreach (jobs, i, job) {
        const char *id = field_text(job, "id");
        if (!kinds || !demand_counts(job) || demand_lanes_in(job, kinds) > 0)
            continue;
        json_object_set_new(misfits, id, json_true());
        if (!field_flag(scaler->misfits, id))
            log_warning("job %.8s needs more cores, GPUs or memory than a node of these "
                        "allocations has; none is submitted for it",
                        id);
    }
    json_decref(scaler->misfits);
    scaler->misfits = misfits;
}

static void act(struct scaler *scaler, const json_t *summary)
{
    struct holdings *holdings = scaler->holdings;
    const json_t *jobs = json_object_get(summary, "jobs");
    const json_t *broker = json_object_get(summary, "broker");
    greet_broker(scaler, broker);
    holdings_update(holdings, summary);
    report_misfits(scaler, jobs);
    const unsigned demand = field_flag(broker, "draining") ? 0 : demand_of(jobs, holdings->kinds);
    struct decision decision =
        policy_decide(&holdings->policy, holdings_census(holdings), demand, now_ms());
    if (decision.give_up) {
        error_set(&scaler->error, INSPAN_EFAILED, "giving up after %u failures in a row",
                  holdings->policy.failures);
        return;
    }
    holdings_cancel_queued(holdings, decision.cancel);
    while (decision.submit > 0 && holdings_submit(holdings, &scaler->error))
        decision.submit--;
}

static void tick(struct scaler *scaler)
{
    inspan_error error;
    json_t *summary = ask(scaler, "summary", &error);
    if (summary)
        act(scaler, summary);
    else
        miss_broker(scaler, &error);
    json_decref(summary);
}

/* Signals are taken only between ticks, so that no submission's id is lost. SIGHUP stays ignored
 * under nohup. Whoever read our messages may be gone before we have cancelled. */
static sigset_t hold_signals(void)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    return endings;
}

int scaler_run(struct holdings *holdings, struct process parent)
{
    const sigset_t endings = hold_signals();
    const uint64_t tick_ms = MIN(TICK_MS, holdings->poll_ms);
    const struct timespec pause = {(time_t)(tick_ms / 1000), (long)(tick_ms % 1000) * 1000000};
    struct scaler scaler = {holdings};
    int ending = 0;
    holdings_init(holdings);
    ensure_broker(&scaler);
    while (ending <= 0 && !scaler.error.code && !scaler.stopped &&
           (!parent.pid || process_is_running(parent))) {
        tick(&scaler);
        ending = sigtimedwait(&endings, NULL, &pause);
    }
    if (scaler.stopped && !holdings->quiet)
        log_info("the cluster was stopped");
    holdings_fini(holdings);
    release_broker(&scaler);
    json_decref(scaler.misfits);
    if (ending > 0)
        return 128 + ending;
    return scaler.error.code ? output_failure(&scaler.error) : 0;
}
