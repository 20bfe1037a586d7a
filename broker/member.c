/* The broker's side of each worker. One that falls silent is given up, and its packages go to
 * others; if it speaks again it is told to start afresh, so nothing from before is ever accepted.
 */
#include "broker/order.h"

#include "common/log.h"

#include <stdlib.h>

/* Probing devices may take a while. */
#define FIRST_ADVERT_MS 60000

static void greet(struct member *member)
{
    member->state = MEMBER_GREETED;
    member->incarnation = ++member->broker->incarnation;
    member->watch.silent_beats = 0;
    link_send(member->link,
              FRAME(HELLO, hello,
                    MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION, .version = INSPAN_VERSION,
                            .incarnation = member->incarnation,
                            .silence_ms = member->broker->options.silence_ms)));
}

static void lose(struct member *member, bool blameless, const char *why)
{
    struct broker *broker = member->broker;
    if (member->state >= MEMBER_LOST)
        return;
    if (why && broker->phase < BROKER_STOPPING)
        log_warning("lost the worker of rank %d on %s: %s", member->rank, member_host(member), why);
    member->state = MEMBER_LOST;
    member->rate = 0;
    broker_step(broker,
                (struct event){EVENT_WORKER_LOST, .worker = member->id, .blameless = blameless});
    for (struct order *order = broker->orders; order; order = order->hh.next)
        order_forget_member(order, member);
}

static void on_advert(struct member *member, const Wire__Advert *advert)
{
    if (advert->incarnation != member->incarnation)
        return;
    if (member->advert && member->state == MEMBER_GREETED)
        log_info("the worker of rank %d on %s is back", member->rank, advert->host);
    message_free(member->advert);
    message_free(member->telemetry);
    member->advert = must(message_copy(&advert->base));
    member->telemetry = NULL;
    member->state = MEMBER_UP;

    struct core_group *groups = must_alloc(advert->n_groups, sizeof *groups);
    for (size_t i = 0; i < advert->n_groups; i++)
        groups[i] =
            (struct core_group){(enum level)advert->groups[i]->level, advert->groups[i]->cores};
    struct worker_terms terms = {member->node,
                                 advert->host,
                                 {.cores = advert->cores, .memory = advert->memory},
                                 groups,
                                 advert->n_groups};
    terms.follower = member->follower;
    terms.ends_ns = member->ends_ns;
    terms.device_note = advert->device_note;
    for (size_t i = 0; i < advert->n_devices; i++) {
        if (advert->devices[i]->fault[0])
            terms.device_note = advert->devices[i]->fault;
        else
            terms.resources.milli_gpus += MILLI;
    }
    broker_step(member->broker,
                (struct event){EVENT_WORKER_UP, .worker = member->id, .worker_terms = &terms});
    free(groups);
}

static void on_heartbeat(struct member *member, const Wire__Heartbeat *telemetry)
{
    message_free(member->telemetry);
    member->telemetry = must(message_copy(&telemetry->base));
    if (!member->annex)
        link_send(member->link, FRAME(HEARTBEAT, heartbeat, MESSAGE(Heartbeat, heartbeat)));
}

static bool on_results(struct member *member, const struct incoming *incoming)
{
    const Wire__Results *results = incoming->frame->results;
    struct batch batch;
    if (!incoming_batch(incoming, results->first, results->count, &batch))
        return false;
    broker_step(member->broker,
                (struct event){EVENT_RESULTS, .worker = member->id, .share = results->share,
                               .batch = &batch, .busy_ns = results->busy_ns});
    batch_release(&batch);
    return true;
}

static bool on_share_frame(struct member *member, const Wire__Frame *frame)
{
    struct event event;
    struct batch details = {0};
    if (frame->body_case == WIRE__FRAME__BODY_LANES) {
        const Wire__Lanes *lanes = frame->lanes;
        event = (struct event){
            EVENT_LANES, .share = lanes->share, .message = lanes->fault[0] ? lanes->fault : NULL,
            .lanes = {lanes->serial, lanes->held, lanes->ready, lanes->most, lanes->startup_ns}};
    } else if (frame->body_case == WIRE__FRAME__BODY_FAILURE) {
        const Wire__Failure *failure = frame->failure;
        details.data = slice_copy(failure->detail.data, failure->detail.len);
        event = (struct event){EVENT_FAILURE,
                               .share = failure->share,
                               .index = failure->index,
                               .cause = failure->cause,
                               .message = failure->message,
                               .batch = &details,
                               .killed = failure->killed};
    } else if (frame->body_case == WIRE__FRAME__BODY_RETURNED) {
        const Wire__Returned *returned = frame->returned;
        event = (struct event){EVENT_RETURNED, .share = returned->share, .index = returned->first,
                               .count = returned->count, .late = returned->late};
    } else {
        return false;
    }
    event.worker = member->id;
    broker_step(member->broker, event);
    batch_release(&details);
    return true;
}

static bool on_working_frame(struct member *member, const struct incoming *incoming)
{
    const Wire__Frame *frame = incoming->frame;
    struct order *order;
    switch (frame->body_case) {
    case WIRE__FRAME__BODY_RESULTS:
        return on_results(member, incoming);
    case WIRE__FRAME__BODY_HEARTBEAT:
        on_heartbeat(member, frame->heartbeat);
        return true;
    case WIRE__FRAME__BODY_CONFIRM:
        link_send(member->link, FRAME(CONFIRM, confirm, frame->confirm));
        return true;
    case WIRE__FRAME__BODY_PRINTED:
        if ((order = order_find(member->broker, frame->printed->job)))
            order_on_printed(order, member, frame->printed);
        return true;
    case WIRE__FRAME__BODY_FETCH:
        if ((order = order_find(member->broker, frame->fetch->job)))
            copies_on_fetch(order, member, frame->fetch);
        return true;
    case WIRE__FRAME__BODY_SHARED:
        if ((order = order_find(member->broker, frame->shared->job)))
            copies_on_held(order, member, frame->shared);
        return true;
    default:
        return on_share_frame(member, frame);
    }
}

bool member_on_frame(void *user, const struct incoming *incoming)
{
    struct member *member = user;
    const Wire__Frame *frame = incoming->frame;
    if (frame->body_case == WIRE__FRAME__BODY_BYE) {
        lose(member, frame->bye->code == 0, frame->bye->message);
    } else if (member->state == MEMBER_LOST) {
        if (member->broker->phase < BROKER_STOPPING)
            greet(member);
    } else if (frame->body_case == WIRE__FRAME__BODY_ADVERT) {
        on_advert(member, frame->advert);
    } else if (member->state == MEMBER_UP) {
        return on_working_frame(member, incoming);
    }
    return true;
}

static void on_close(void *user, const inspan_error *error)
{
    lose(user, false, error->message);
}

/* An island's members are made one after another, so a neighbour is among the last. */
static void find_neighbour(struct member *member)
{
    struct broker *broker = member->broker;
    if (member->node >= broker->node_count) {
        broker->node_count = member->node + 1;
        return;
    }
    for (uint32_t id = member->id; id-- > 0 && !member->has_neighbour;)
        if (broker->members[id]->node == member->node)
            member->follower = member->has_neighbour = broker->members[id]->has_neighbour = true;
}

struct member *member_create(struct broker *broker, struct link *link, int rank, uint32_t node,
                             const struct annex *annex, uint64_t ends_ns)
{
    struct member *member = must_alloc(1, sizeof *member);
    *member = (struct member){broker, broker->member_count, rank, node, link, annex, ends_ns};
    broker->members = must(reallocarray(broker->members, member->id + 1, sizeof(void *)));
    broker->members[broker->member_count++] = member;
    find_neighbour(member);
    greet(member);
    return member;
}

void broker_add_worker(struct broker *broker, struct link *link, int rank, int node)
{
    static const struct link_handler handler = {member_on_frame, on_close};
    link_listen(link, &handler,
                member_create(broker, link, rank, (uint32_t)node, NULL, broker->options.ends_ns));
}

/* Its host's name stays, for failures that it has reported. */
void member_retire(struct member *member)
{
    lose(member, true, NULL);
    member->state = MEMBER_GONE;
    free(member->link);
    member->link = NULL;
    member->annex = NULL;
    message_free(member->telemetry);
    member->telemetry = NULL;
    Wire__Advert *advert = member->advert;
    if (advert)
        member->advert = must(message_copy(&MESSAGE(Advert, advert, .host = advert->host)->base));
    message_free(advert);
}

const struct worker *member_worker(const struct member *member)
{
    return member->advert ? member->broker->scheduler->workers[member->id] : NULL;
}

void member_act(struct member *member, struct order *order, const struct action *action)
{
    if (action->kind == ACTION_ASSIGN) {
        Wire__Packages *packages =
            MESSAGE(Packages, packages, .share = action->share, .first = action->batch.first,
                    .count = action->batch.count, .lane_count = action->assign.lane_count,
                    .patience_ns = action->assign.patience_ns, .attempt = action->assign.attempt);
        link_send_batch(member->link, FRAME(PACKAGES, packages, packages), &action->batch);
        return;
    }
    order_introduce(order, member);
    link_send(member->link,
              FRAME(GRANT, grant,
                    MESSAGE(Grant, grant, .share = action->share, .job = order->handle,
                            .variant = action->grant.variant, .lanes = action->grant.lanes,
                            .serial = action->grant.serial, .recall = action->grant.recall,
                            .abort = action->grant.abort)));
}

/* A relay watches its own workers. */
static void beat(struct member *member)
{
    const double beat_ms = (double)member->broker->options.silence_ms / BEATS_PER_SILENCE;
    if (member->advert) {
        const uint64_t done = member_worker(member)->done;
        member->rate = 1000 * (double)(done - member->done_at_beat) / beat_ms;
        member->done_at_beat = done;
    }
    const unsigned silent_beats = member->annex ? 0 : watch_beat(&member->watch, member->link);
    if (silent_beats >= BEATS_PER_SILENCE &&
        (member->advert || silent_beats * beat_ms >= FIRST_ADVERT_MS))
        lose(member, false, "it does not answer");
}

void members_beat(struct broker *broker)
{
    for (uint32_t id = 0; id < broker->member_count; id++)
        if (broker->members[id]->state < MEMBER_LOST)
            beat(broker->members[id]);
}

bool members_gathered(const struct broker *broker)
{
    for (uint32_t id = 0; id < broker->member_count; id++)
        if (broker->members[id]->state == MEMBER_GREETED)
            return false;
    return true;
}

void members_give_up(struct broker *broker)
{
    for (uint32_t id = 0; id < broker->member_count; id++)
        lose(broker->members[id], true, "the cluster is stopping");
}

void members_dismiss(struct broker *broker)
{
    for (uint32_t id = 0; id < broker->member_count; id++) {
        struct member *member = broker->members[id];
        if (member->link) {
            link_send(member->link, FRAME(BYE, bye, MESSAGE(Bye, bye)));
            link_ignore(member->link);
        }
        message_free(member->advert);
        message_free(member->telemetry);
        free(member);
    }
    free(broker->members);
    broker->members = NULL;
    broker->member_count = 0;
}
