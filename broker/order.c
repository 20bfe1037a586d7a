#include "broker/order.h"

#include "common/allocation.h"
#include "common/log.h"
#include "common/text.h"

#include <stdlib.h>

/* Shared data up to this size travels with the job. */
#define INLINE_SHARED_BYTES (32 * KIB)

/* Workers get no more credit for printing while the client has this much to deal with. */
#define PRINT_WINDOW_BYTES (8 * MIB)

/* A worker that knows the job. */
struct visit {
    uint32_t worker;
    UT_hash_handle hh;
    uint64_t print_credit; /* that it is owed */
    bool warned;
};

bool order_spec_valid(const Wire__Job *spec, const struct slice *shared)
{
    if (spec->id.len != JOB_ID_BYTES || spec->n_variants == 0 ||
        spec->n_variants > LIMIT_VARIANTS || spec->on_error > ON_ERROR_IGNORE ||
        spec->shared_size != shared->size || shared->size > LIMIT_ITEM_BYTES ||
        spec->directory[0] != '/' || spec->n_uses > LIMIT_USES ||
        (spec->name[0] && !job_name_valid(spec->name)))
        return false;
    for (size_t v = 0; v < spec->n_variants; v++) {
        const struct needs needs = job_needs(spec, v);
        if (!needs_valid(&needs))
            return false;
    }
    return true;
}

/* Returns a resource that the cluster does not have, or NULL. */
static const char *find_pools(const struct broker_options *options, const Wire__Job *spec,
                              uint64_t *pools)
{
    for (size_t i = 0; i < spec->n_uses; i++) {
        size_t pool = 0;
        while (pool < options->pool_count && strcmp(options->pools[pool].name, spec->uses[i]) != 0)
            pool++;
        if (pool == options->pool_count)
            return spec->uses[i];
        *pools |= UINT64_C(1) << pool;
    }
    return NULL;
}

/* No package starts after the warning, which may come a beat early. */
static uint64_t expected_ns(const struct broker *broker, const Wire__Job *spec)
{
    const uint64_t beat_ms = broker->options.silence_ms / BEATS_PER_SILENCE + 1;
    const uint64_t warn_ms = spec->warn_signal ? MIN(spec->warn_ms, UINT32_MAX) + beat_ms : 0;
    return MAX(MIN(spec->expected_ms, UINT64_MAX / 4 / MS_NS), warn_ms) * MS_NS;
}

/* A job that the same script could never finish must not ask for a rerun. The scheduler is asked
 * only about a job that is about to stop anyway. */
static void check_length(struct order *order, uint64_t expected_ns)
{
    const uint64_t ends_ns = order->broker->options.ends_ns;
    if (!ends_ns || order->broker->elastic || clock_now_ns() + expected_ns < ends_ns ||
        expected_ns == 0)
        return;
    const long long limit_s = allocation_limit_s(), needed_s = (long long)(expected_ns / SECOND_NS);
    if (limit_s == 0 || needed_s + allocation_margin_s(limit_s) < limit_s)
        return;
    char *message = must_format(
        "the job needs %lld s for a package, but the allocation gives it only %lld s in all",
        needed_s, MAX(limit_s - allocation_margin_s(limit_s), 0));
    order_abort(order, INSPAN_ENOFIT, message);
    free(message);
}

static void open_job(struct order *order)
{
    struct broker *broker = order->broker;
    const Wire__Job *spec = order->spec;
    struct job_terms terms = {.variant_count = (unsigned)spec->n_variants,
                              .retries = spec->retries,
                              .on_error = (enum on_error)spec->on_error,
                              .priority = spec->priority,
                              .most_lanes = spec->limit,
                              .commands = spec->commands,
                              .expected_ns = expected_ns(broker, spec),
                              .awaits_workers = broker->elastic,
                              .awaits_time = broker->elastic || spec->detached};
    for (size_t v = 0; v < spec->n_variants; v++)
        terms.variants[v] = job_needs(spec, v);
    const char *unknown = find_pools(&broker->options, spec, &terms.pools);
    broker_step(broker,
                (struct event){EVENT_JOB_OPENED, .job = order->handle, .job_terms = &terms});
    check_length(order, terms.expected_ns);
    if (unknown) {
        char *message =
            must_format("the job uses '%s', which this cluster does not count: start it with "
                        "`inspan up --resource %s=N`",
                        unknown, unknown);
        order_abort(order, INSPAN_ENOFIT, message);
        free(message);
    }
}

struct order *order_create(struct broker *broker, const Wire__Job *spec, const struct slice *shared,
                           const struct order_handler *handler, void *owner)
{
    struct order *order = must_alloc(1, sizeof *order);
    order->handle = ++broker->last_handle;
    order->broker = broker;
    order->spec = must(message_copy(&spec->base));
    order->spec->handle = order->handle;
    order->shared = slice_ref(shared);
    order->handler = handler;
    order->owner = owner;
    list_init(&order->copies);
    list_init(&order->fetches);
    HASH_ADD(hh, broker->orders, handle, sizeof order->handle, order);
    if (spec->reopened)
        status_forget(broker, spec->id.data);

    open_job(order);
    return order;
}

struct order *order_find(const struct broker *broker, uint64_t handle)
{
    struct order *order;
    HASH_FIND(hh, broker->orders, &handle, sizeof handle, order);
    return order;
}

const struct job *order_job(const struct order *order)
{
    return scheduler_job(order->broker->scheduler, order->handle);
}

void order_add(struct order *order, const struct batch *packages)
{
    broker_step(order->broker,
                (struct event){EVENT_PACKAGES, .job = order->handle, .batch = packages});
}

void order_end_input(struct order *order)
{
    broker_step(order->broker, (struct event){EVENT_INPUT_ENDED, .job = order->handle});
}

void order_consumed(struct order *order, uint64_t bytes, uint64_t floor)
{
    broker_step(order->broker, (struct event){EVENT_CONSUMED, .job = order->handle, .bytes = bytes,
                                              .index = floor});
}

void order_abort(struct order *order, int code, const char *message)
{
    broker_step(order->broker, (struct event){EVENT_JOB_ABORTED, .job = order->handle, .code = code,
                                              .message = message});
}

static struct visit *visit_find(const struct order *order, uint32_t worker)
{
    struct visit *visit;
    HASH_FIND(hh, order->visits, &worker, sizeof worker, visit);
    return visit;
}

static void visit_destroy(struct order *order, struct visit *visit)
{
    if (!visit)
        return;
    HASH_DEL(order->visits, visit);
    free(visit);
}

void order_introduce(struct order *order, struct member *member)
{
    if (visit_find(order, member->id))
        return;
    struct visit *visit = must_alloc(1, sizeof *visit);
    visit->worker = member->id;
    HASH_ADD(hh, order->visits, worker, sizeof visit->worker, visit);
    link_send_slice(member->link, FRAME(JOB, job, order->spec),
                    order->shared.size <= INLINE_SHARED_BYTES ? &order->shared
                                                              : &(struct slice){0});
}

void order_forget_member(struct order *order, const struct member *member)
{
    visit_destroy(order, visit_find(order, member->id));
    copies_forget(order, member);
}

void order_warn_if_due(struct order *order, uint64_t by_ns)
{
    for (struct visit *visit = order->visits; visit && order->spec->warn_signal;
         visit = visit->hh.next) {
        const struct member *member = order->broker->members[visit->worker];
        if (visit->warned || !member->ends_ns ||
            (member->ends_ns - MIN(member->ends_ns, by_ns)) / MS_NS > order->spec->warn_ms)
            continue;
        visit->warned = true;
        link_send(member->link, FRAME(WARN, warn, MESSAGE(Warn, warn, .job = order->handle)));
    }
}

static void give_print_credit(const struct order *order, struct visit *visit)
{
    if (order->unread_print_bytes >= PRINT_WINDOW_BYTES || visit->print_credit == 0)
        return;
    link_send(order->broker->members[visit->worker]->link,
              FRAME(PRINT_CREDIT, print_credit,
                    MESSAGE(PrintCredit, print_credit, .job = order->handle,
                            .bytes = visit->print_credit)));
    visit->print_credit = 0;
}

static void print(struct order *order, const struct member *member, Wire__Printed printed)
{
    printed.host = (char *)member_host(member);
    order->unread_print_bytes += order->handler->on_printed(order->owner, &printed);
}

void order_on_printed(struct order *order, struct member *member, const Wire__Printed *printed)
{
    struct visit *visit = visit_find(order, member->id);
    if (!visit)
        return;
    print(order, member, *printed);
    visit->print_credit += printed->text.len;
    give_print_credit(order, visit);
}

void order_print_taken(struct order *order, uint64_t bytes)
{
    const bool held_back = order->unread_print_bytes >= PRINT_WINDOW_BYTES;
    order->unread_print_bytes -= MIN(order->unread_print_bytes, bytes);
    for (struct visit *visit = order->visits; visit && held_back; visit = visit->hh.next)
        give_print_credit(order, visit);
}

static void warn(struct order *order, const struct member *member, const char *message)
{
    log_warning("%s: %s", order->spec->path, message);
    char safe[2 * KIB];
    char *line = must_format("inspan: %s\n", text_printable(safe, sizeof safe, message));
    print(order, member, *MESSAGE(Printed, printed, .text = {strlen(line), (uint8_t *)line}));
    free(line);
}

static void finish(struct order *order)
{
    struct broker *broker = order->broker;
    status_remember(broker, status_of_order(order));
    HASH_DEL(broker->orders, order);
    while (order->visits) {
        link_send(broker->members[order->visits->worker]->link,
                  FRAME(FORGET, forget, MESSAGE(Forget, forget, .job = order->handle)));
        visit_destroy(order, order->visits);
    }
    order->handler->on_finished(order->owner, &order_job(order)->error);
    broker_step(broker, (struct event){EVENT_JOB_REMOVED, .job = order->handle});
    copies_forget(order, NULL);
    slice_release(&order->shared);
    message_free(order->spec);
    free(order);
}

void order_act(struct order *order, const struct action *action)
{
    struct member **members = order->broker->members;
    switch (action->kind) {
    case ACTION_GRANT:
    case ACTION_ASSIGN:
        member_act(members[action->worker], order, action);
        break;
    case ACTION_WINDOW:
        order->handler->on_window(order->owner, action->window.packages, action->window.bytes);
        break;
    case ACTION_RESULTS:
        order->handler->on_results(order->owner, &action->batch);
        break;
    case ACTION_FAILURE:
        order->handler->on_failure(
            order->owner,
            MESSAGE(Failure, failure, .index = action->failure.index,
                    .cause = action->failure.cause, .attempts = action->failure.attempts,
                    .host = (char *)member_host(members[action->worker]),
                    .message = action->message,
                    .detail = {action->batch.data.size, action->batch.data.data}));
        break;
    case ACTION_NOTICE:
        warn(order, members[action->worker], action->message);
        break;
    case ACTION_FINISHED:
        finish(order);
        break;
    }
}
