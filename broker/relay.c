#include "broker/relay.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "transport/dial.h"

#include <stdlib.h>

#define REDIAL_MS 200

struct spoke {
    struct relay *relay;
    struct link *link; /* NULL once it has ended */
    uint32_t via;      /* 1 + its place */
    struct watch watch;
    bool greeted, silent;
};

struct relay {
    struct hub *hub;
    struct relay_options options;
    struct spoke **spokes;
    uint32_t *ranks, *nodes;
    uint32_t count;

    struct dial *dial;
    struct link *link;
    bool joined; /* the broker has answered on this link */
    struct watch watch;
    uint64_t give_up_ms;
    uv_timer_t timer, deadline;
    int open_handles;
    unsigned workless_beats;
    bool stopping;
    inspan_error error;
};

static void hang_up(struct relay *relay)
{
    dial_cancel(relay->dial);
    link_close(relay->link);
    relay->dial = NULL;
    relay->link = NULL;
    relay->joined = false;
}

static void on_closed(uv_handle_t *handle)
{
    struct relay *relay = handle->data;
    if (--relay->open_handles > 0)
        return;
    relay->options.on_stopped(relay->options.user, relay->error.code ? &relay->error : NULL);
    for (uint32_t i = 0; i < relay->count; i++)
        free(relay->spokes[i]);
    free(relay->spokes);
    free(relay->ranks);
    free(relay->nodes);
    free(relay);
}

void relay_stop(struct relay *relay)
{
    if (relay->stopping)
        return;
    relay->stopping = true;
    hang_up(relay);
    for (uint32_t i = 0; i < relay->count; i++) {
        if (relay->spokes[i]->link) {
            link_send(relay->spokes[i]->link, FRAME(BYE, bye, MESSAGE(Bye, bye)));
            link_ignore(relay->spokes[i]->link);
        }
    }
    uv_close((uv_handle_t *)&relay->timer, on_closed);
    uv_close((uv_handle_t *)&relay->deadline, on_closed);
}

static void forward(struct link *to, uint32_t via, const struct incoming *incoming)
{
    Wire__Frame frame = *incoming->frame;
    frame.via = via;
    frame.offer = NULL;
    frame.offer_accepted = false;
    link_send_batch(
        to, &frame,
        &(struct batch){.data = incoming->attachments[0], .offsets = incoming->attachments[1]});
}

/* ---- The workers' side ---- */

static void report_lost(struct spoke *spoke, const char *why)
{
    spoke->silent = true;
    Wire__Frame *frame =
        FRAME(BYE, bye, MESSAGE(Bye, bye, .code = INSPAN_ENOCLUSTER, .message = (char *)why));
    frame->via = spoke->via;
    if (spoke->relay->joined)
        link_send(spoke->relay->link, frame);
}

/* Heartbeats are answered here, so that a long frame on the broker's link silences nobody. */
static bool on_worker_frame(void *user, const struct incoming *incoming)
{
    struct spoke *spoke = user;
    spoke->silent = false;
    spoke->greeted = true;
    if (incoming->frame->body_case == WIRE__FRAME__BODY_HEARTBEAT)
        link_send(spoke->link, FRAME(HEARTBEAT, heartbeat, MESSAGE(Heartbeat, heartbeat)));
    if (spoke->relay->joined)
        forward(spoke->relay->link, spoke->via, incoming);
    return true;
}

static void on_worker_closed(void *user, const inspan_error *error)
{
    ((struct spoke *)user)->link = NULL;
    report_lost(user, error->message);
}

void relay_add_worker(struct relay *relay, struct link *link, int rank, int node)
{
    static const struct link_handler handler = {on_worker_frame, on_worker_closed};
    const uint32_t place = relay->count++;
    relay->spokes = must(reallocarray(relay->spokes, relay->count, sizeof(void *)));
    relay->ranks = must(reallocarray(relay->ranks, relay->count, sizeof *relay->ranks));
    relay->nodes = must(reallocarray(relay->nodes, relay->count, sizeof *relay->nodes));
    relay->ranks[place] = (uint32_t)rank;
    relay->nodes[place] = (uint32_t)node;
    struct spoke *spoke = relay->spokes[place] = must_alloc(1, sizeof *spoke);
    *spoke = (struct spoke){relay, link, place + 1};
    link_listen(link, &handler, spoke);
}

/* ---- The broker's side ---- */

static void on_timer(uv_timer_t *timer);

static void fail(struct relay *relay, const inspan_error *error)
{
    relay->error = *error;
    relay_stop(relay);
}

static void on_broker_closed(void *user, const inspan_error *error)
{
    struct relay *relay = user;
    const uint64_t now_ms = uv_now(relay->hub->loop);
    if (relay->joined) {
        log_warning("lost the broker: %s", error->message);
        relay->give_up_ms = now_ms + SILENCES_TO_WAIT * (uint64_t)relay->options.silence_ms;
    }
    hang_up(relay);
    if (error->code != INSPAN_ENOCLUSTER || now_ms >= relay->give_up_ms)
        fail(relay, error);
    else
        uv_timer_start(&relay->timer, on_timer, REDIAL_MS, REDIAL_MS);
}

static void start_beating(struct relay *relay)
{
    relay->watch = (struct watch){0};
    const uint64_t beat_ms = relay->options.silence_ms / BEATS_PER_SILENCE + 1;
    uv_timer_start(&relay->timer, on_timer, beat_ms, beat_ms);
}

static void on_bye(struct relay *relay, const Wire__Bye *bye)
{
    inspan_error error;
    error_set(&error, bye->code, "%s", bye->message);
    if (bye->code == INSPAN_ENOCLUSTER) {
        on_broker_closed(relay, &error);
    } else if (bye->code != 0) {
        fail(relay, &error);
    } else {
        log_info("the island leaves: %s", bye->message);
        relay_stop(relay);
    }
}

static void on_joined(struct relay *relay, const Wire__Hello *hello)
{
    log_info("the island has joined %s, with %u workers", relay->options.directory, relay->count);
    relay->joined = true;
    relay->options.silence_ms = hello->silence_ms;
    start_beating(relay);
    for (uint32_t i = 0; i < relay->count; i++)
        if (relay->spokes[i]->silent)
            report_lost(relay->spokes[i], "it does not answer");
}

static bool on_broker_frame(void *user, const struct incoming *incoming)
{
    struct relay *relay = user;
    const Wire__Frame *frame = incoming->frame;
    if (frame->via > relay->count)
        return false;
    if (frame->via > 0 && relay->spokes[frame->via - 1]->link)
        forward(relay->spokes[frame->via - 1]->link, 0, incoming);
    else if (frame->via == 0 && frame->body_case == WIRE__FRAME__BODY_BYE)
        on_bye(relay, frame->bye);
    else if (frame->via == 0 && frame->body_case == WIRE__FRAME__BODY_HELLO)
        on_joined(relay, frame->hello);
    return true;
}

static void on_dialled(void *user, struct channel channel, const inspan_error *failure)
{
    static const struct link_handler handler = {on_broker_frame, on_broker_closed};
    struct relay *relay = user;
    const struct relay_options *options = &relay->options;
    relay->dial = NULL;
    inspan_error error;
    if (failure || link_open(relay->hub, channel, &relay->link, &error) != 0) {
        on_broker_closed(relay, failure ? failure : &error);
        return;
    }
    const uint64_t now_ns = clock_now_ns();
    Wire__Island *island = MESSAGE(
        Island, island, .ranks = relay->ranks, .n_ranks = relay->count, .nodes = relay->nodes,
        .n_nodes = relay->count, .allocation = (char *)options->allocation,
        .idle_ms = options->idle_ms,
        .left_ms =
            options->ends_ns ? 1 + (options->ends_ns - MIN(options->ends_ns, now_ns)) / MS_NS : 0);
    link_listen(relay->link, &handler, relay);
    link_send(relay->link, FRAME(HELLO, hello,
                                 MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION,
                                         .version = INSPAN_VERSION, .island = island)));
    start_beating(relay);
}

static void beat(struct relay *relay)
{
    bool workless = relay->count > 0;
    for (uint32_t i = 0; i < relay->count; i++) {
        struct spoke *spoke = relay->spokes[i];
        if (spoke->greeted && !spoke->silent &&
            watch_beat(&spoke->watch, spoke->link) >= BEATS_PER_SILENCE)
            report_lost(spoke, "it does not answer");
        workless &= spoke->silent;
    }
    relay->workless_beats = workless ? relay->workless_beats + 1 : 0;
    if (relay->workless_beats >= (SILENCES_TO_WAIT - 1) * BEATS_PER_SILENCE) {
        log_error("the island has lost its workers");
        relay_stop(relay);
        return;
    }
    if (watch_beat(&relay->watch, relay->link) >= BEATS_PER_SILENCE)
        on_broker_closed(relay, &(inspan_error){INSPAN_ENOCLUSTER, "it does not answer"});
    else
        link_send(relay->link, FRAME(HEARTBEAT, heartbeat, MESSAGE(Heartbeat, heartbeat)));
}

static void on_timer(uv_timer_t *timer)
{
    struct relay *relay = timer->data;
    inspan_error error;
    if (relay->link) {
        beat(relay);
    } else if (!relay->dial && dial_start(relay->hub->loop, relay->options.directory, on_dialled,
                                          relay, &relay->dial, &error) != 0) {
        fail(relay, &error);
    }
}

static void on_deadline(uv_timer_t *timer)
{
    log_info("the island leaves: its allocation is ending");
    relay_stop(timer->data);
}

struct relay *relay_open(struct hub *hub, const struct relay_options *options)
{
    struct relay *relay = must_alloc(1, sizeof *relay);
    relay->hub = hub;
    relay->options = *options;
    relay->give_up_ms = uv_now(hub->loop) + options->silence_ms;
    uv_timer_init(hub->loop, &relay->timer);
    uv_timer_init(hub->loop, &relay->deadline);
    relay->timer.data = relay->deadline.data = relay;
    relay->open_handles = 2;
    if (options->ends_ns)
        uv_timer_start(&relay->deadline, on_deadline,
                       (options->ends_ns - MIN(options->ends_ns, clock_now_ns())) / MS_NS, 0);
    uv_timer_start(&relay->timer, on_timer, 0, REDIAL_MS);
    return relay;
}
