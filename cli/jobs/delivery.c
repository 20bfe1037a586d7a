#include "cli/jobs/delivery.h"

#define DOZE_US 5000
#define DOZE_BACKLOG 256
#define TRICKLE_BYTES (32 * KIB)

struct round {
    struct delivery *delivery;
    struct session *session;
    struct transcript transcript;
    struct printer printer;
    bool bar;
    bool following; /* the last look at the running package found something */
    uint64_t tick_ms, seen_bytes;
};

static bool is_wanted(const struct delivery *delivery, uint64_t index)
{
    return !delivery->only || spans_cover(delivery->only, (struct span){index, index + 1});
}

static bool is_over(const struct delivery *delivery)
{
    const struct flow *flow = delivery->flow;
    return flow_is_over(flow) ||
           (delivery->only && list_empty(&flow->ready) &&
            span_empty(spans_first(delivery->only, (struct span){flow->turn, UINT64_MAX})));
}

static int deliver(struct round *round, const struct report *report, inspan_error *error)
{
    struct delivery *delivery = round->delivery;
    if (!is_wanted(delivery, report->index) || (delivery->only_failed && !report->failure))
        return 0;
    const int code = printer_print(&round->printer, report, error);
    if (code)
        return code;
    ledger_add(&delivery->ledger, report, delivery->command, &round->transcript);
    if (!delivery->reference && !report->failure)
        spans_add(&delivery->succeeded, (struct span){report->index, report->index + 1});
    return session_check(round->session, error);
}

/* Outcomes of a kept job come in order, so only its broker knows how far it is. */
static void show_progress(struct round *round)
{
    const struct delivery *delivery = round->delivery;
    struct tally tally = delivery->flow->arrived;
    struct job job = {0};
    if (!delivery->reference)
        tally.total = delivery->feeder->complete ? delivery->flow->written
                                                 : delivery->feeder->recipe->terms.spec.total;
    else if (transcript_hold(&round->transcript, NULL) ||
             job_ask(round->session, "job", delivery->reference, &job, NULL))
        return;
    sink_show_progress(round->session->sink, job.status ? job_tally(&job) : tally);
    job_fini(&job);
}

/* A reader who leaves after the last line has lost nothing. */
static void notice_closed_pipe(struct round *round)
{
    const struct delivery *delivery = round->delivery;
    const struct flow *flow = delivery->flow;
    const bool printed = delivery->feeder && delivery->feeder->over && flow->taken == flow->written;
    round->session->unread |= flow->stream && !printed && sink_is_unread(round->session->sink);
}

/* A store has to be asked, which is done only now and then. */
static void look_around(struct round *round)
{
    const struct delivery *delivery = round->delivery;
    const struct flow *flow = delivery->flow;
    const bool ticks = now_ms() >= round->tick_ms;
    const bool looks = ticks || round->following || !delivery->reference;
    round->following = looks && flow->stream && is_wanted(delivery, flow->turn) &&
                       printer_follow(&round->printer, flow->turn);
    if (!ticks)
        return;
    round->tick_ms = now_ms() + TICK_MS;
    notice_closed_pipe(round);
    if (round->bar)
        show_progress(round);
}

/* Waking for every few results would take a noticeable part of a core from very short commands. The
 * workers have plenty meanwhile. */
static void let_results_gather(struct round *round)
{
    const struct flow *flow = round->delivery->flow;
    const uint64_t fresh_bytes = flow->arrived_bytes - round->seen_bytes;
    round->seen_bytes = flow->arrived_bytes;
    if (fresh_bytes == 0 || fresh_bytes > TRICKLE_BYTES ||
        flow->written < flow->taken + DOZE_BACKLOG)
        return;
    sink_flush(round->session->sink);
    usleep(DOZE_US);
}

static int go_round(struct round *round, inspan_error *error)
{
    struct delivery *delivery = round->delivery;
    struct flow *flow = delivery->flow;
    for (const struct report *report; (report = flow_next(flow));)
        if (deliver(round, report, error))
            return error->code;
    look_around(round);
    const bool busy = (delivery->feeder && feeder_step(delivery->feeder)) || round->following ||
                      !list_empty(&flow->ready) || is_over(delivery);
    if (!busy)
        let_results_gather(round);
    return session_wait(round->session, busy ? 0 : round->tick_ms, error);
}

int delivery_run(struct delivery *delivery, inspan_error *error)
{
    struct session *session = delivery->flow->session;
    struct round round = {delivery, session, {delivery->flow, delivery->reference}};
    round.bar = delivery->progress && sink_start_progress(session->sink);
    round.tick_ms = now_ms() + TICK_MS;
    printer_init(&round.printer, &round.transcript, delivery->command, delivery->format,
                 delivery->liveness);
    int code = 0;
    while (!code && !is_over(delivery))
        code = go_round(&round, error);
    if (!code && round.bar)
        show_progress(&round);
    printer_fini(&round.printer);
    transcript_fini(&round.transcript);
    return code;
}

/* How the job itself ended is in its status; these say that it could not be read. */
static bool is_readers_own(int code)
{
    return code == INSPAN_EDAMAGED || code == INSPAN_ENOTFOUND || code == INSPAN_ENOCLUSTER ||
           code == INSPAN_EPROTOCOL || code == INSPAN_ESYSTEM || code == INSPAN_ESTOPPED;
}

int delivery_read(struct delivery *delivery, struct session *session, struct job *job, bool follows,
                  inspan_error *error)
{
    Wire__Access access = follows ? WIRE__ACCESS__ACCESS_FOLLOW : WIRE__ACCESS__ACCESS_READ;
    if (!follows && delivery->only_failed)
        access = WIRE__ACCESS__ACCESS_READ_FAILURES;
    struct flow flow;
    delivery->flow = &flow;
    delivery->command = job->command;
    delivery->reference = job->reference;
    int code = flow_read(&flow, session, job->reference, job->command, access,
                         delivery->only ? delivery->only->items[0].first : 0, error);
    if (!code)
        code = delivery_run(delivery, error);
    if (!code && flow.error.code && (!follows || is_readers_own(flow.error.code)))
        code = (*error = flow.error).code;
    flow_close(&flow);
    delivery->flow = NULL;
    return code || !follows ? code : job_ask(session, "job", job->reference, job, error);
}

void delivery_fini(struct delivery *delivery)
{
    ledger_fini(&delivery->ledger);
    spans_clear(&delivery->succeeded);
}
