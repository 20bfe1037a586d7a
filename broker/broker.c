/* The broker's life: gather the workers, serve, and stop in good order.
 *
 * Stopping ends the jobs, closes the stores, removes the address, and only then tells the clients
 * and the workers. Workers that hold it up are given up after a few seconds. */
#include "broker/annex.h"
#include "broker/connection.h"
#include "broker/kept/keeper.h"
#include "broker/order.h"
#include "common/error.h"
#include "common/log.h"

#include <stdlib.h>
#include <unistd.h>

#define FIRST_CLIENT_MS 5000 /* a cluster that was started for a client waits this long for it */
#define LINGER_MS 300        /* and this long for the next job */
#define STOP_MS 2500 /* longer than a package has to end, and shorter than `inspan down` waits */
#define CLAIM_TRIES 20

void broker_changed(struct broker *broker)
{
    if (broker->phase != BROKER_CLOSING)
        hub_defer(broker->hub, &broker->decide);
}

void broker_step(struct broker *broker, struct event event)
{
    event.now_ns = clock_now_ns();
    scheduler_step(broker->scheduler, &event, &broker->actions);
    broker_changed(broker);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct broker *broker = handle->data;
    if (--broker->open_handles > 0)
        return;
    scheduler_destroy(broker->scheduler);
    actions_fini(&broker->actions);
    json_decref(broker->history);
    broker->options.on_stopped(broker->options.user, broker->out_of_time);
    free(broker);
}

static void close_down(struct broker *broker)
{
    broker->phase = BROKER_CLOSING;
    listener_close(broker->listener);
    if (broker->claim && claim_held(broker->claim))
        directory_remove_address(broker->options.directory);
    claim_release(broker->claim);
    connections_close(broker);
    annexes_dismiss(broker);
    members_dismiss(broker);
    list_remove(&broker->decide.node);
    uv_close((uv_handle_t *)&broker->deadline, on_handle_closed);
    uv_close((uv_handle_t *)&broker->wake, on_handle_closed);
    uv_close((uv_handle_t *)&broker->beat, on_handle_closed);
    uv_close((uv_handle_t *)&broker->farewell, on_handle_closed);
    if (!broker->options.offline)
        log_info("the broker has stopped");
}

static void on_stop_overdue(uv_timer_t *timer)
{
    members_give_up(timer->data);
}

const char *broker_why_stopped(const struct broker *broker)
{
    return broker->out_of_time ? "the allocation's time ran out before the job's end"
                               : "the cluster was stopped before the job's end";
}

void broker_stop(struct broker *broker, bool drain)
{
    const enum broker_phase phase = drain ? BROKER_DRAINING : BROKER_STOPPING;
    if (broker->phase >= phase)
        return;
    broker->phase = phase;
    uv_timer_stop(&broker->farewell);
    broker_step(broker, (struct event){EVENT_DRAIN});
    keeper_stop(broker);
    if (drain)
        return;
    for (struct order *order = broker->orders; order; order = order->hh.next)
        order_abort(order, INSPAN_ESTOPPED, broker_why_stopped(broker));
    uv_timer_start(&broker->farewell, on_stop_overdue, STOP_MS, 0);
}

static void on_idle(uv_timer_t *timer)
{
    broker_stop(timer->data, false);
}

static void on_deadline(uv_timer_t *timer)
{
    struct broker *broker = timer->data;
    log_info("the allocation is ending");
    broker->out_of_time = broker->orders != NULL;
    broker_stop(broker, false);
}

static void publish(struct broker *broker)
{
    const struct listener_options options = {broker->options.directory, broker->options.tcp,
                                             connection_accept, broker};
    struct address address;
    inspan_error error;
    broker->phase = BROKER_SERVING;
    if (broker->options.offline) {
        connection_accept(broker, (struct channel){.fd = STDIN_FILENO});
        return;
    }
    if (listener_open(broker->hub->loop, &options, &broker->listener, &address, &error) != 0 ||
        directory_write_address(options.directory, &address, &error) != 0) {
        log_error("%s", error.message);
        broker_stop(broker, false);
        return;
    }
    log_info("the broker is up, with %u workers", broker->member_count);
}

static void advance(struct broker *broker)
{
    if (broker->phase == BROKER_GATHERING && members_gathered(broker)) {
        broker->phase = BROKER_RESUMING;
        keeper_resume(broker);
    }
    if (broker->phase == BROKER_RESUMING && broker->resumed)
        publish(broker);
    const bool busy = broker->orders || keeper_is_busy(broker);
    if (broker->phase >= BROKER_DRAINING && !busy) {
        close_down(broker);
    } else if (broker->phase == BROKER_SERVING && broker->options.offline &&
               broker->connection_count == 0) {
        broker_stop(broker, false);
    } else if (broker->phase == BROKER_SERVING && broker->options.until_idle) {
        if (busy || broker->attached_count > 0)
            uv_timer_stop(&broker->farewell);
        else if (!uv_is_active((uv_handle_t *)&broker->farewell))
            uv_timer_start(&broker->farewell, on_idle, broker->used ? LINGER_MS : FIRST_CLIENT_MS,
                           0);
    }
}

static void on_wake(uv_timer_t *timer)
{
    broker_changed(timer->data);
}

/* Acting may step the scheduler again, which adds to the list and brings this back. */
static void on_decide(struct chore *chore)
{
    struct broker *broker = CONTAINER_OF(chore, struct broker, decide);
    struct actions *actions = &broker->actions;
    const uint64_t now_ns = clock_now_ns();
    scheduler_step(broker->scheduler, &(struct event){EVENT_TICK, now_ns}, actions);
    for (size_t i = 0; i < actions->count; i++) {
        const struct action action = actions->items[i];
        order_act(order_find(broker, action.job), &action);
    }
    actions_clear(actions);
    if (actions->wake_ns && !uv_is_active((uv_handle_t *)&broker->wake))
        uv_timer_start(&broker->wake, on_wake,
                       (actions->wake_ns - MIN(actions->wake_ns, now_ns)) / MS_NS + 1, 0);
    advance(broker);
}

/* A warning rather comes a beat early than late. */
static void on_beat(uv_timer_t *timer)
{
    struct broker *broker = timer->data;
    if (broker->claim && broker->phase < BROKER_STOPPING && !claim_held(broker->claim)) {
        log_error("%s was removed, or taken over by another broker", broker->options.directory);
        broker_stop(broker, false);
    }
    members_beat(broker);
    annexes_beat(broker);
    connections_beat(broker);
    for (struct order *order = broker->orders; order; order = order->hh.next)
        order_warn_if_due(order, clock_now_ns() + uv_timer_get_repeat(timer) * MS_NS);
}

/* Whoever clears the directory after the last broker holds it for a moment, and then removes it. */
static int claim_directory(const struct broker_options *options, struct claim **claim,
                           inspan_error *error)
{
    for (int tries = 1;; tries++) {
        int code = directory_prepare(options->directory, error);
        if (code == 0)
            code = claim_take(options->directory, "broker", options->take_over, claim, error);
        struct address address;
        if (code == 0 || code == INSPAN_EDENIED || tries == CLAIM_TRIES ||
            directory_read_address(options->directory, &address, NULL) == 0)
            return code;
        usleep(5000);
    }
}

static void add_timer(struct broker *broker, uv_timer_t *timer)
{
    uv_timer_init(broker->hub->loop, timer);
    timer->data = broker;
    broker->open_handles++;
}

int broker_open(struct hub *hub, const struct broker_options *options, struct broker **opened,
                inspan_error *error)
{
    uint64_t incarnation;
    if (uv_random(NULL, NULL, &incarnation, sizeof incarnation, 0, NULL) != 0)
        return error_system(error, "cannot get random bytes");
    struct claim *claim = NULL;
    if (!options->offline) {
        const int code = claim_directory(options, &claim, error);
        if (code != 0)
            return code;
        directory_remove_address(options->directory);
    }

    struct broker *broker = must_alloc(1, sizeof *broker);
    broker->hub = hub;
    broker->options = *options;
    broker->claim = claim;
    broker->started_ns = clock_now_ns();
    broker->incarnation = incarnation / 2;
    broker->scheduler = scheduler_create(broker->incarnation);
    for (size_t i = 0; i < options->pool_count; i++)
        scheduler_add_pool(broker->scheduler, options->pools[i].count);
    broker->decide.run = on_decide;
    broker->history = must(json_array());
    list_init(&broker->connections);
    list_init(&broker->vaults);
    list_init(&broker->annexes);
    broker->elastic = options->elastic;
    add_timer(broker, &broker->wake);
    add_timer(broker, &broker->beat);
    add_timer(broker, &broker->farewell);
    add_timer(broker, &broker->deadline);
    if (options->ends_ns)
        uv_timer_start(&broker->deadline, on_deadline,
                       (options->ends_ns - MIN(options->ends_ns, broker->started_ns)) / MS_NS, 0);
    const uint64_t beat_ms = options->silence_ms / BEATS_PER_SILENCE + 1;
    uv_timer_start(&broker->beat, on_beat, beat_ms, beat_ms);
    broker_changed(broker);
    *opened = broker;
    return 0;
}
