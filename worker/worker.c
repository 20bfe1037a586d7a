/* A worker's link to its broker: advertising, heartbeats, starting afresh, and stopping. */
#include "worker/state.h"

#include "common/alloc.h"
#include "common/error.h"

#include <stdlib.h>

static void on_tick(uv_timer_t *timer)
{
    struct worker_rank *worker = timer->data;
    worker->tick_ns = 0;
    const uint64_t now_ns = clock_now_ns();
    for (struct stake *stake = worker->stakes; stake; stake = stake->hh.next)
        stake_tick(stake, now_ns);
}

void worker_tick_by(struct worker_rank *worker, uint64_t when_ns)
{
    if (when_ns == UINT64_MAX || (worker->tick_ns && worker->tick_ns <= when_ns))
        return;
    worker->tick_ns = when_ns;
    const uint64_t now_ns = uv_now(worker->hub->loop) * MS_NS;
    uv_timer_start(&worker->tick, on_tick, (when_ns - MIN(when_ns, now_ns)) / MS_NS + 1, 0);
}

void worker_update_stakes(struct worker_rank *worker)
{
    for (struct stake *stake = worker->stakes; stake; stake = stake->hh.next)
        stake_changed(stake);
}

void worker_advertise(struct worker_rank *worker)
{
    Wire__Advert *advert = inventory_advert(worker->inventory);
    advert->incarnation = worker->incarnation;
    link_send(worker->link, FRAME(ADVERT, advert, advert));
}

static void drop_guests(struct worker_rank *worker)
{
    while (worker->guests)
        guest_destroy(worker->guests);
}

static void on_part_closed(void *user)
{
    struct worker_rank *worker = user;
    if (--worker->closing > 0)
        return;
    worker->on_stopped(worker->user, worker->error.code ? &worker->error : NULL);
    free(worker);
}

static void on_timer_closed(uv_handle_t *handle)
{
    on_part_closed(handle->data);
}

static void stop(struct worker_rank *worker)
{
    if (worker->stopping)
        return;
    worker->stopping = true;
    link_ignore(worker->link);
    drop_guests(worker);
    worker->closing = 3;
    executors_close(worker->executors, on_part_closed, worker);
    uv_close((uv_handle_t *)&worker->beat, on_timer_closed);
    uv_close((uv_handle_t *)&worker->tick, on_timer_closed);
}

void worker_rank_stop(struct worker_rank *worker)
{
    if (!worker->stopping)
        link_send(worker->link,
                  FRAME(BYE, bye, MESSAGE(Bye, bye, .message = "it was told to end")));
    stop(worker);
}

static void on_beat(uv_timer_t *timer)
{
    struct worker_rank *worker = timer->data;
    const unsigned silent_beats = watch_beat(&worker->watch, worker->link);
    if (silent_beats >= SILENCES_TO_WAIT * BEATS_PER_SILENCE) {
        error_set(&worker->error, INSPAN_ENOCLUSTER, "the broker has long been silent");
        stop(worker);
    } else if (silent_beats <= BEATS_PER_SILENCE) {
        link_send(worker->link,
                  FRAME(HEARTBEAT, heartbeat, inventory_telemetry(worker->inventory)));
    }
}

static void on_hello(struct worker_rank *worker, const Wire__Hello *hello)
{
    if (hello->protocol != PROTOCOL_VERSION) {
        error_set(&worker->error, INSPAN_EPROTOCOL,
                  "this rank is inspan " INSPAN_VERSION ", but the broker is inspan %s",
                  hello->version);
        worker_rank_stop(worker);
        return;
    }
    drop_guests(worker);
    worker->incarnation = hello->incarnation;
    worker_advertise(worker);
    const uint64_t beat_ms = hello->silence_ms / BEATS_PER_SILENCE + 1;
    uv_timer_start(&worker->beat, on_beat, beat_ms, beat_ms);
}

static void on_print_credit(struct worker_rank *worker, const Wire__PrintCredit *credit)
{
    struct guest *guest = guest_find(worker, credit->job);
    if (!guest)
        return;
    guest->printed_bytes -= MIN(guest->printed_bytes, credit->bytes);
    guest->credited_ns = clock_now_ns();
    worker_update_stakes(worker);
}

static void on_warn(struct worker_rank *worker, uint64_t job)
{
    for (struct stake *stake = worker->stakes; stake; stake = stake->hh.next)
        if (stake->guest->handle == job)
            stake_warn(stake);
}

static void on_confirm(struct worker_rank *worker, Wire__Confirm *confirm)
{
    struct stake *stake = stake_find(worker, confirm->share);
    if (stake)
        LIST_EACH (struct lane, lane, &stake->lanes, node)
            lane_confirm(lane, confirm);
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    struct worker_rank *worker = user;
    const Wire__Frame *frame = incoming->frame;
    struct guest *guest;
    switch (frame->body_case) {
    case WIRE__FRAME__BODY_PACKAGES:
        return stake_on_packages(stake_find(worker, frame->packages->share), incoming);
    case WIRE__FRAME__BODY_GRANT:
        return stake_on_grant(worker, frame->grant);
    case WIRE__FRAME__BODY_JOB:
        return guest_create(worker, frame->job, &incoming->attachments[0]);
    case WIRE__FRAME__BODY_SHARED:
        guest = guest_find(worker, frame->shared->job);
        return guest && guest_on_shared(guest, frame->shared, &incoming->attachments[0]);
    case WIRE__FRAME__BODY_WARN:
        on_warn(worker, frame->warn->job);
        return true;
    case WIRE__FRAME__BODY_FORGET:
        guest_destroy(guest_find(worker, frame->forget->job));
        return true;
    case WIRE__FRAME__BODY_PRINT_CREDIT:
        on_print_credit(worker, frame->print_credit);
        return true;
    case WIRE__FRAME__BODY_CONFIRM:
        on_confirm(worker, frame->confirm);
        return true;
    case WIRE__FRAME__BODY_HELLO:
        on_hello(worker, frame->hello);
        return true;
    case WIRE__FRAME__BODY_BYE:
        stop(worker);
        return true;
    default:
        return frame->body_case == WIRE__FRAME__BODY_HEARTBEAT;
    }
}

static void on_link_closed(void *user, const inspan_error *error)
{
    struct worker_rank *worker = user;
    error_set(&worker->error, error->code, "lost the broker: %s", error->message);
    stop(worker);
}

struct worker_rank *worker_rank_open(struct hub *hub, struct link *link,
                                     struct inventory *inventory,
                                     void (*on_stopped)(void *user, const inspan_error *error),
                                     void *user)
{
    static const struct link_handler handler = {on_frame, on_link_closed};
    struct worker_rank *worker = must_alloc(1, sizeof *worker);
    worker->hub = hub;
    worker->link = link;
    worker->inventory = inventory;
    worker->executors = executors_create(hub, MAX(inventory_advert(inventory)->cores, 4));
    worker->on_stopped = on_stopped;
    worker->user = user;
    uv_timer_init(hub->loop, &worker->beat);
    uv_timer_init(hub->loop, &worker->tick);
    worker->beat.data = worker->tick.data = worker;
    link_listen(link, &handler, worker);
    return worker;
}
