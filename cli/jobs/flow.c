#include "cli/jobs/flow.h"

#include "cli/jobs/contact.h"
#include "common/alloc.h"
#include "common/error.h"

#define READY_BYTES MIB

/* A slow package stalls the input when this many are behind it; each costs a parcel. */
#define MOST_EARLY (UINT64_C(1) << 17)
#define WRITES_AT_ONCE 4096

static void wake(const struct flow *flow)
{
    uv_stop(&flow->session->events.loop);
}

void flow_pause(struct flow *flow)
{
    if (flow->stream)
        inspan_pause(flow->stream);
    flow->paused = true;
}

static void fail(struct flow *flow, const inspan_error *error)
{
    if (!flow->error.code)
        flow->error = *error;
    flow_pause(flow);
}

static struct parcel *find_early(const struct flow *flow, uint64_t index)
{
    struct parcel *parcel;
    HASH_FIND(hh, flow->early, &index, sizeof index, parcel);
    return parcel;
}

static struct parcel *need_parcel(struct flow *flow, uint64_t index)
{
    struct parcel *parcel = find_early(flow, index);
    if (!parcel) {
        parcel = must_alloc(1, sizeof *parcel);
        parcel->index = index;
        HASH_ADD(hh, flow->early, index, sizeof index, parcel);
    }
    return parcel;
}

static size_t weight_of(const struct parcel *parcel)
{
    return sizeof *parcel + parcel->package.size + parcel->result.size;
}

static uint64_t first_from(const struct flow *flow, uint64_t index)
{
    const struct spans *only = flow->options.only;
    return only ? spans_first(only, (struct span){index, UINT64_MAX}).first : index;
}

static void make_ready(struct flow *flow, struct parcel *parcel)
{
    HASH_DEL(flow->early, parcel);
    list_add(&flow->ready, &parcel->node);
    flow->ready_bytes += weight_of(parcel);
    flow->turn = first_from(flow, parcel->index + 1);
}

static void on_outcome(void *user, const struct outcome *outcome)
{
    struct flow *flow = user;
    struct parcel *parcel = need_parcel(flow, outcome->index);
    inspan_error error;
    wake(flow);
    if (parcel_finish(parcel, &flow->spool, outcome, &error)) {
        fail(flow, &error);
        return;
    }
    flow->arrived_bytes += weight_of(parcel);
    flow->arrived.failed += outcome->failure != NULL;
    flow->arrived.done += !outcome->failure && !outcome->skipped;
    if (!flow->sorts)
        make_ready(flow, parcel);
    while (flow->sorts && (parcel = find_early(flow, flow->turn)) && parcel->finished)
        make_ready(flow, parcel);
    if (flow->ready_bytes >= READY_BYTES)
        flow_pause(flow);
}

static void pass_on_warning(struct session *session, ProtobufCBinaryData text)
{
    for (size_t at = 0; at < text.len;) {
        const uint8_t *line = text.data + at, *end = memchr(line, '\n', text.len - at);
        const size_t size = end ? (size_t)(end - line) : text.len - at;
        session_say(session, "%.*s", (int)size, (const char *)line);
        at += size + 1;
    }
}

static void on_printed(void *user, const Wire__Printed *printed)
{
    struct flow *flow = user;
    inspan_error error;
    wake(flow);
    flow->arrived_bytes += printed->text.len;
    if (!printed->chunk)
        pass_on_warning(flow->session, printed->text);
    else if (!flow->error.code &&
             parcel_add_chunk(need_parcel(flow, printed->index), &flow->spool, printed, &error))
        fail(flow, &error);
}

static void on_writable(void *user, inspan_stream *stream)
{
    struct flow *flow = user;
    flow->blocked = false;
    wake(flow);
}

static int by_index(const struct parcel *a, const struct parcel *b)
{
    return (a->index > b->index) - (a->index < b->index);
}

/* A job that stopped at a failure has gaps, and what ran past them is not to be lost. */
static void on_end(void *user, const inspan_error *error)
{
    struct flow *flow = user;
    flow->stream = NULL;
    wake(flow);
    if (error && !flow->error.code)
        flow->error = *error;
    if (flow->error.code != INSPAN_EFAILED)
        return;
    struct parcel *parcel, *next;
    HASH_SORT(flow->early, by_index);
    HASH_ITER (hh, flow->early, parcel, next)
        if (parcel->finished)
            make_ready(flow, parcel);
}

int flow_open(struct flow *flow, struct session *session, const Wire__Job *spec,
              struct flow_options options, inspan_error *error)
{
    const bool attached = !job_is_read(spec) && !spec->detached && !spec->name;
    *flow = (struct flow){session, options, .sorts = attached && !options.unordered};
    flow->turn = first_from(flow, spec->start);
    list_init(&flow->ready);
    const struct direct_options direct = {
        .stream = {on_writable, on_end},
        .on_outcome = on_outcome,
        .on_printed = on_printed,
        .user = flow,
        .shared = {options.shared.data, options.shared.size},
        .unordered = attached || options.unordered,
    };
    const int code = direct_open(session->client, spec, &direct, &flow->stream, error);
    if (!code)
        memcpy(flow->id, direct_id(flow->stream), sizeof flow->id);
    return code;
}

int flow_read(struct flow *flow, struct session *session, const char *reference, bool commands,
              Wire__Access access, uint64_t start, inspan_error *error)
{
    const Wire__Job *spec = MESSAGE(Job, job, .access = access, .reference = (char *)reference,
                                    .directory = "/", .start = start, .on_error = INSPAN_IGNORE);
    return flow_open(flow, session, spec, (struct flow_options){.commands = commands}, error);
}

static void cancel(struct flow *flow)
{
    struct session *session = flow->session;
    const bool tidying = session->tidying;
    fail(flow, &(inspan_error){INSPAN_ECANCELLED, "the job was cancelled"});
    inspan_cancel(flow->stream);
    session->tidying = true;
    while (flow->stream && !session_wait(session, NO_DEADLINE, NULL))
        continue;
    session->tidying = tidying;
    if (flow->stream)
        contact_close(session);
}

void flow_close(struct flow *flow)
{
    if (!flow->session)
        return;
    if (flow->stream)
        cancel(flow);
    struct parcel *parcel, *next;
    HASH_ITER (hh, flow->early, parcel, next)
        make_ready(flow, parcel);
    LIST_EACH (struct parcel, ready, &flow->ready, node)
        parcel_destroy(ready, &flow->spool);
    parcel_destroy(flow->current, &flow->spool);
    report_fini(&flow->report);
    spool_fini(&flow->spool);
    *flow = (struct flow){0};
}

const struct report *flow_next(struct flow *flow)
{
    parcel_destroy(flow->current, &flow->spool);
    flow->current = LIST_FRONT(&flow->ready, struct parcel, node);
    if (!flow->current) {
        if (flow->paused && flow->stream && !flow->error.code)
            inspan_resume(flow->stream);
        flow->paused = false;
        return NULL;
    }
    flow_pause(flow);
    list_remove(&flow->current->node);
    flow->ready_bytes -= weight_of(flow->current);
    flow->taken++;
    if (!parcel_report(flow->current, &flow->spool, flow->options.commands, &flow->report,
                       &flow->error))
        return &flow->report;
    flow->broken = true;
    return NULL;
}

bool flow_is_over(const struct flow *flow)
{
    return flow->broken || ((!flow->stream || flow->error.code) && list_empty(&flow->ready));
}

const struct report *flow_await(struct flow *flow, inspan_error *error)
{
    const struct report *report;
    while (!(report = flow_next(flow)) && !flow_is_over(flow))
        if (session_wait(flow->session, NO_DEADLINE, error))
            return NULL;
    if (!report)
        *error = flow->error;
    return report;
}

struct parcel *flow_parcel(const struct flow *flow, uint64_t index)
{
    return flow->current && flow->current->index == index ? flow->current : find_early(flow, index);
}

uint64_t flow_room(const struct flow *flow)
{
    const bool crowded = flow->sorts && flow->written - flow->taken > MOST_EARLY - WRITES_AT_ONCE;
    return !flow->stream || flow->blocked || crowded ? 0 : WRITES_AT_ONCE;
}

int flow_write(struct flow *flow, struct bytes package, const uint64_t *carried)
{
    const int code = carried ? direct_carry(flow->stream, package.data, package.size, *carried)
                             : inspan_write(flow->stream, package.data, package.size);
    flow->written += code >= 0;
    flow->blocked = code == INSPAN_WAIT;
    return code;
}
