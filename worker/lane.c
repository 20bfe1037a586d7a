/* A lane: its life from placement to teardown, the batches in its executor's hands, and who is
 * blamed when the executor dies. */
#include "worker/state.h"

#include "common/alloc.h"
#include "common/log.h"
#include "common/spawn.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#define SETUP_GRACE_NS (2 * SECOND_NS) /* for a lane that is no longer wanted */
#define TEARDOWN_NS (60 * SECOND_NS)
#define GREETING_NS (20 * SECOND_NS) /* then the user hears that a lane is slow to start */
#define MOST_RESTARTS 8

static void send_plain(struct lane *lane, Wire__Frame *frame)
{
    executor_send(lane->executor, frame, &(struct batch){0});
}

static void send_credit(struct lane *lane)
{
    send_plain(lane, FRAME(PRINT_CREDIT, print_credit, MESSAGE(PrintCredit, print_credit)));
}

bool lane_is_ending(const struct lane *lane)
{
    return lane->state >= LANE_TEARING_DOWN || (lane->state < LANE_READY && lane->deadline_ns);
}

bool lane_create(struct stake *stake)
{
    struct placement *placement = placement_take(stake->worker->inventory, &stake->needs,
                                                 stake->guest->avoid[stake->variant]);
    if (!placement)
        return false;
    struct lane *lane = must_alloc(1, sizeof *lane);
    lane->stake = stake;
    lane->placement = placement;
    lane->started_ns = clock_now_ns();
    list_add(&stake->lanes, &lane->node);
    return true;
}

void lane_destroy(struct lane *lane)
{
    if (lane->executor)
        executor_abandon(lane->executor);
    for (unsigned i = 0; i < lane->run_count; i++)
        range_destroy(lane->runs[i].range);
    placement_release(lane->placement);
    worker_update_stakes(lane->stake->worker);
    list_remove(&lane->node);
    free(lane);
}

static void finish(struct lane *lane)
{
    for (; lane->owed_credits > 0; lane->owed_credits--)
        send_credit(lane);
    executor_put_back(lane->executor);
    lane->executor = NULL;
    lane_destroy(lane);
}

static void kill_lane(struct lane *lane, bool gently)
{
    lane->state = LANE_DYING;
    executor_kill(lane->executor, gently);
    stake_changed(lane->stake);
}

static void fail_lane(struct lane *lane, const char *fault)
{
    log_warning("a lane of %s failed: %s", lane->stake->guest->spec->path, fault);
    stake_fault(lane->stake, lane, fault);
    if (lane->executor)
        kill_lane(lane, false);
    else
        lane_destroy(lane);
}

void lane_set_deadline(struct lane *lane, uint64_t in_ns)
{
    lane->deadline_ns = clock_now_ns() + in_ns;
    worker_tick_by(lane->stake->worker, lane->deadline_ns);
}

void lane_close(struct lane *lane)
{
    if (lane->state == LANE_FETCHING) {
        lane_destroy(lane);
    } else if (lane->state == LANE_GREETING) {
        finish(lane);
    } else if (lane->state == LANE_SETTING_UP) {
        lane_set_deadline(lane, SETUP_GRACE_NS);
    } else {
        lane->state = LANE_TEARING_DOWN;
        lane_set_deadline(lane, TEARDOWN_NS);
        send_plain(lane, FRAME(TEARDOWN, teardown, MESSAGE(Teardown, teardown)));
    }
}

/* ---- Batches ---- */

static struct claim_slot *slot_of(const struct lane *lane, const struct run *run)
{
    return &executor_claims(lane->executor)->slots[run->slot];
}

static uint64_t timeout_ns(const struct lane *lane)
{
    const Wire__Job *spec = lane->stake->guest->spec;
    return spec->commands ? 0 : MIN(spec->timeout_ms, UINT64_MAX / 4 / MS_NS) * MS_NS;
}

static void watch_again(struct lane *lane, uint64_t now_ns)
{
    if (timeout_ns(lane))
        worker_tick_by(lane->stake->worker, now_ns + MIN(timeout_ns(lane) / 16, SECOND_NS));
}

void lane_run(struct lane *lane, struct range *range)
{
    struct run *run = &lane->runs[lane->run_count++];
    *run = (struct run){range->batch.first, lane->next_slot++ % CLAIM_SLOTS, range};
    slot_open(slot_of(lane, run), range->batch.count);
    Wire__Run *order = MESSAGE(Run, run, .first = run->first, .count = range->batch.count,
                               .slot = run->slot, .attempt = range->history.attempts);
    executor_send(lane->executor, FRAME(RUN, run, order), &range->batch);
    if (timeout_ns(lane))
        watch_again(lane, clock_now_ns());
}

/* Removes the packages of a run that lie below `end`, and returns them; NULL if there are none. */
static struct range *run_take(struct run *run, uint64_t end)
{
    struct range *range = run->range;
    if (!range || end <= range->batch.first)
        return NULL;
    if (end >= batch_end(&range->batch))
        run->range = NULL;
    return must(range_take(range, (uint32_t)MIN(end - range->batch.first, range->batch.count)));
}

void lane_take_back(struct lane *lane, bool keep_one)
{
    for (struct run *run = lane->runs; run < lane->runs + lane->run_count; run++) {
        const uint32_t kept = slot_close(slot_of(lane, run), keep_one && run == lane->runs);
        struct range *started = run_take(run, run->first + kept);
        stake_requeue(lane->stake, run->range);
        run->range = started;
    }
}

uint64_t lane_patience_ns(struct lane *lane)
{
    uint64_t deadline_ns = UINT64_MAX;
    for (struct run *run = lane->runs; run < lane->runs + lane->run_count; run++)
        if (run->range && slot_unstarted(slot_of(lane, run)) > 0 &&
            (run > lane->runs || run->range->batch.count > 1))
            deadline_ns = MIN(deadline_ns, run->range->deadline_ns);
    return deadline_ns;
}

/* The run that the executor is in, and the index of the package; NULL between packages. */
static struct run *working_on(struct lane *lane, uint64_t *index)
{
    for (unsigned i = lane->run_count; i-- > 0;) {
        struct run *run = &lane->runs[i];
        const uint32_t working = slot_working(slot_of(lane, run));
        *index = run->first + working - 1;
        if (working && run->range && *index >= run->range->batch.first &&
            *index < batch_end(&run->range->batch))
            return run;
    }
    return NULL;
}

/* A program may do much before it serves, so this is no fault. */
static void mention_if_slow(struct lane *lane, uint64_t now_ns)
{
    static const char text[] =
        "inspan: a worker started the program 20 s ago, and it has not called inspan_serve yet\n";
    struct guest *guest = lane->stake->guest;
    if (lane->state != LANE_GREETING || guest->slow_start_mentioned)
        return;
    guest->slow_start_mentioned = now_ns >= lane->started_ns + GREETING_NS;
    if (guest->slow_start_mentioned)
        guest_print(guest, (const uint8_t *)text, strlen(text));
    else
        worker_tick_by(guest->worker, lane->started_ns + GREETING_NS);
}

/* The executor reads no clock: a package that is seen at two looks ran for all the time between. */
void lane_tick(struct lane *lane, uint64_t now_ns)
{
    if (lane->state == LANE_DYING)
        return;
    if (lane->deadline_ns && now_ns >= lane->deadline_ns) {
        kill_lane(lane, true);
        return;
    }
    if (lane->deadline_ns)
        worker_tick_by(lane->stake->worker, lane->deadline_ns);
    mention_if_slow(lane, now_ns);
    if (lane->run_count == 0 || !timeout_ns(lane))
        return;
    const struct guest *guest = lane->stake->guest;
    uint64_t index;
    if (!working_on(lane, &index)) {
        lane->watched_since_ns = 0;
    } else if (!lane->watched_since_ns || index != lane->watched_index) {
        lane->watched_index = index;
        lane->watched_since_ns = now_ns;
    } else if (!guest_may_print(guest) && guest->credited_ns < lane->looked_ns) {
        /* It may be waiting to print, for a client that does not read. */
        lane->watched_since_ns += now_ns - lane->looked_ns;
    } else if (now_ns - lane->watched_since_ns >= timeout_ns(lane)) {
        lane->timed_out = true;
        lane_take_back(lane, false);
        kill_lane(lane, true);
    }
    lane->looked_ns = now_ns;
    watch_again(lane, now_ns);
}

static bool on_results(struct lane *lane, const struct incoming *incoming)
{
    const Wire__Results *results = incoming->frame->results;
    struct run *run = lane->runs;
    struct batch batch;
    if (lane->run_count == 0 || !run->range || results->first != run->range->batch.first ||
        results->count > run->range->batch.count ||
        !incoming_batch(incoming, results->first, results->count, &batch))
        return false;
    executor_flush_output(lane->executor);
    range_destroy(run_take(run, batch_end(&batch)));
    report_results(lane->stake, batch, results->busy_ns);
    return true;
}

static void fail_package(struct lane *lane, struct run *run, Wire__Failure *failure)
{
    if (lane->stake->warned)
        return;
    stake_requeue(lane->stake, run_take(run, failure->index));
    range_destroy(run_take(run, failure->index + 1));
    report_failure(lane->stake, failure);
}

static void fail_device(struct lane *lane, const char *fault)
{
    placement_retire_devices(lane->placement, fault);
    worker_advertise(lane->stake->worker);
    fail_lane(lane, fault);
}

static bool on_run_done(struct lane *lane, const Wire__Done *done)
{
    struct stake *stake = lane->stake;
    struct run run = lane->runs[0];
    if (lane->run_count == 0 || (done->code != 0 && !run.range))
        return false;
    memmove(lane->runs, lane->runs + 1, --lane->run_count * sizeof run);
    if (run.first <= lane->watched_index && !lane->timed_out)
        lane->watched_since_ns = 0;
    stake->restarts = 0;
    const bool too_large = done->code == 0 && run.range;
    if (done->code == INSPAN_EDEVICE)
        fail_device(lane, done->message);
    else if (done->code == INSPAN_ESETUP)
        fail_lane(lane, done->message);
    else if (done->code != 0)
        fail_package(lane, &run,
                     MESSAGE(Failure, failure, .index = run.range->batch.first,
                             .cause = done->cause ? done->cause : INSPAN_CAUSE_ERROR,
                             .message = done->message, .killed = done->killed,
                             .detail = done->detail));
    stake_requeue(stake, run.range);
    if (too_large || (done->code != 0 && stake->guest->spec->on_error == INSPAN_STOP))
        stake_give_back(stake, too_large);
    return true;
}

/* ---- The executor's news ---- */

static void on_set_up(struct lane *lane, const Wire__Done *done)
{
    char fault[sizeof((inspan_error){0}.message) + 16];
    snprintf(fault, sizeof fault, "setup failed: %s", done->message);
    if (done->code == INSPAN_EDEVICE) {
        fail_device(lane, fault);
    } else if (done->code != 0) {
        fail_lane(lane, fault);
    } else {
        lane->state = LANE_READY;
        lane->stake->startup_ns = clock_now_ns() - lane->started_ns;
        if (lane->deadline_ns)
            lane_close(lane);
    }
}

static void give_credit(struct lane *lane)
{
    if (!lane->executor || !guest_may_print(lane->stake->guest))
        return;
    executor_resume_output(lane->executor);
    for (; lane->owed_credits > 0; lane->owed_credits--)
        send_credit(lane);
}

static void ask_broker(struct lane *lane)
{
    Wire__Confirm *confirm = MESSAGE(Confirm, confirm, .share = lane->stake->id,
                                     .pid = (uint32_t)executor_pid(lane->executor));
    link_send(lane->stake->worker->link, FRAME(CONFIRM, confirm, confirm));
}

void lane_confirm(struct lane *lane, Wire__Confirm *confirm)
{
    if (lane->state == LANE_READY && !lane->deadline_ns &&
        (uint32_t)executor_pid(lane->executor) == confirm->pid)
        send_plain(lane, FRAME(CONFIRM, confirm, confirm));
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    struct lane *lane = user;
    const Wire__Frame *frame = incoming->frame;
    stake_changed(lane->stake);
    if (frame->body_case == WIRE__FRAME__BODY_RESULTS)
        return on_results(lane, incoming);
    if (frame->body_case == WIRE__FRAME__BODY_CONFIRM) {
        ask_broker(lane);
        return true;
    }
    if (frame->body_case == WIRE__FRAME__BODY_PRINTED) {
        guest_pass_on(lane->stake->guest, *frame->printed);
        lane->owed_credits++;
        return true;
    }
    if (frame->body_case != WIRE__FRAME__BODY_DONE)
        return false;
    if (frame->done->code != 0 || lane->run_count == 0)
        executor_flush_output(lane->executor);
    if (lane->run_count > 0)
        return on_run_done(lane, frame->done);
    if (lane->state == LANE_SETTING_UP)
        on_set_up(lane, frame->done);
    else if (lane->state == LANE_TEARING_DOWN)
        finish(lane);
    else
        return lane->state == LANE_DYING;
    return true;
}

static void on_ready(void *user, const char *fault)
{
    struct lane *lane = user;
    const struct stake *stake = lane->stake;
    if (fault) {
        fail_lane(lane, fault);
        return;
    }
    lane->state = LANE_SETTING_UP;
    const Wire__Job *spec = stake->guest->spec;
    Wire__Setup *setup =
        MESSAGE(Setup, setup, .variant = stake->variant, .cores = MAX(stake->needs.cores, 1),
                .gpus = (stake->needs.milli_gpus + MILLI - 1) / MILLI,
                .memory = stake->needs.memory, .timeout_ms = spec->timeout_ms, .job_id = spec->id,
                .retries = spec->retries, .program_digest = spec->program_digest,
                .commands = spec->commands, .warn_signal = spec->warn_signal);
    executor_send(lane->executor, FRAME(SETUP, setup, setup),
                  &(struct batch){.data = *guest_shared(stake->guest, lane->placement)});
}

static bool on_output(void *user, const uint8_t *text, size_t size)
{
    struct guest *guest = ((struct lane *)user)->stake->guest;
    guest_print(guest, text, size);
    return guest_may_print(guest);
}

/* These are the signals that people, schedulers and the kernel's out-of-memory killer send. */
static bool was_killed(int status)
{
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

/* Returns whether a package was to blame. */
static bool blame_package(struct lane *lane, int status, const char *how)
{
    uint64_t index;
    struct run *run = working_on(lane, &index);
    char message[200];
    if (!run || (lane->state == LANE_DYING && !(lane->timed_out && index == lane->watched_index)))
        return false;
    inspan_cause cause = WIFSIGNALED(status) ? INSPAN_CAUSE_SIGNAL : INSPAN_CAUSE_EXIT;
    snprintf(message, sizeof message, "the executor %s%s", how,
             WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory"
                                                                : "");
    if (lane->timed_out) {
        cause = INSPAN_CAUSE_TIMEOUT;
        snprintf(message, sizeof message, "it ran past its timeout of %llu ms",
                 (unsigned long long)lane->stake->guest->spec->timeout_ms);
    }
    fail_package(lane, run,
                 MESSAGE(Failure, failure, .index = index, .cause = cause, .message = message,
                         .killed = !lane->timed_out && was_killed(status)));
    return true;
}

static void on_executor_exit(void *user, int status)
{
    static const char *const phases[] = {
        [LANE_GREETING] = "before it called inspan_serve",
        [LANE_SETTING_UP] = "in setup",
        [LANE_READY] = "between packages",
        [LANE_TEARING_DOWN] = "in teardown",
    };
    struct lane *lane = user;
    struct stake *stake = lane->stake;
    char how[100], fault[200];
    const bool blamed = blame_package(lane, status, spawn_describe_status(how, sizeof how, status));
    for (unsigned i = 0; i < lane->run_count; i++)
        stake_requeue(stake, lane->runs[i].range);
    lane->run_count = 0;
    lane->executor = NULL;
    if (blamed && stake->guest->spec->on_error == INSPAN_STOP)
        stake_give_back(stake, false);
    if (!blamed && lane->state != LANE_DYING) {
        const int length =
            snprintf(fault, sizeof fault, "inspan: the program %s %s\n", how, phases[lane->state]);
        const bool by_chance = was_killed(status) || lane->state == LANE_READY;
        if (lane->state == LANE_TEARING_DOWN) {
            guest_print(stake->guest, (const uint8_t *)fault, (size_t)length);
        } else if (!by_chance || ++stake->restarts > MOST_RESTARTS) {
            fault[length - 1] = '\0';
            fail_lane(lane, fault + strlen("inspan: "));
            return;
        }
    }
    lane_destroy(lane);
}

void lane_proceed(struct lane *lane)
{
    static const struct executor_handler handler = {on_ready, on_frame, on_output,
                                                    on_executor_exit};
    struct guest *guest = lane->stake->guest;
    give_credit(lane);
    if (lane->state != LANE_FETCHING || !guest_shared(guest, lane->placement))
        return;
    char **environment = placement_environment(lane->placement, guest->spec->environment,
                                               guest->spec->n_environment, EXECUTOR_VARIABLE "=1");
    inspan_error error;
    const int code = executor_take(guest->worker->executors, guest->spec, environment, &handler,
                                   lane, &lane->executor, &error);
    free(environment);
    if (code != 0) {
        fail_lane(lane, error.message);
        return;
    }
    placement_bind(lane->placement, executor_pid(lane->executor));
    lane->state = LANE_GREETING;
    if (executor_is_ready(lane->executor))
        on_ready(lane, NULL);
    else
        worker_tick_by(guest->worker, lane->started_ns + GREETING_NS);
}
