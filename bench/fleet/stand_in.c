#include "bench/fleet/fleet.h"

#include "bench/programs/bench.h"
#include "common/alloc.h"

#define STARTUP_NS (5 * MS_NS)

struct gang {
    struct stake stake;
    struct fleet *fleet;
    uint32_t running;
};

/* A batch in a lane. */
struct turn {
    struct list node;
    struct gang *gang;
    struct range *range;
    uint64_t busy_ms;
};

static void start_turn(struct gang *gang)
{
    struct fleet *fleet = gang->fleet;
    struct turn *turn = must_alloc(1, sizeof *turn);
    turn->gang = gang;
    turn->range = must(range_take(RANGES_FRONT(&gang->stake.queue), gang->stake.lane_count));
    const double stretch = 1 + fleet->spread * (2 * drand48() - 1);
    const double busy_ms = turn->range->batch.count * fleet->package_ms * stretch;
    turn->busy_ms = (uint64_t)MAX(1, MIN(busy_ms, 0.5 * FLEET_SLOTS));
    list_add(&fleet->slots[(uv_now(fleet->hub->loop) + turn->busy_ms) % FLEET_SLOTS], &turn->node);
    gang->running++;
    fleet->running++;
    fleet->most_running = MAX(fleet->most_running, fleet->running);
}

static void end_turn(struct turn *turn)
{
    struct stake *stake = &turn->gang->stake;
    report_results(stake, batch_ref(&turn->range->batch), turn->busy_ms * MS_NS);
    hub_defer(stake->worker->hub, &stake->update);
    turn->gang->running--;
    turn->gang->fleet->running--;
    range_destroy(turn->range);
    list_remove(&turn->node);
    free(turn);
}

static void on_tick(uv_timer_t *timer)
{
    struct fleet *fleet = timer->data;
    while (fleet->clock_ms < uv_now(timer->loop)) {
        struct list *slot = &fleet->slots[++fleet->clock_ms % FLEET_SLOTS];
        LIST_EACH (struct turn, turn, slot, node)
            end_turn(turn);
    }
}

void fleet_init(struct fleet *fleet, struct hub *hub, double package_ms, double spread)
{
    fleet->hub = hub;
    fleet->package_ms = package_ms;
    fleet->spread = spread;
    for (size_t i = 0; i < FLEET_SLOTS; i++)
        list_init(&fleet->slots[i]);
    fleet->clock_ms = uv_now(hub->loop);
    uv_timer_init(hub->loop, &fleet->tick);
    fleet->tick.data = fleet;
    uv_timer_start(&fleet->tick, on_tick, 1, 1);
}

static void tell_lanes(struct gang *gang)
{
    struct stake *stake = &gang->stake;
    const uint32_t held = MAX(stake->granted, gang->running);
    if (stake->reported.serial == stake->serial && stake->reported.held == held)
        return;
    stake->reported.serial = stake->serial;
    stake->reported.held = held;
    report_flush(stake);
    link_send(stake->worker->link,
              FRAME(LANES, lanes,
                    MESSAGE(Lanes, lanes, .share = stake->id, .serial = stake->serial, .held = held,
                            .ready = held, .startup_ns = STARTUP_NS)));
}

/* As on a real worker, results leave when a lane has run dry, or a quarter of the lanes have some.
 */
static void on_update(struct chore *chore)
{
    struct gang *gang = CONTAINER_OF(chore, struct gang, stake.update);
    struct stake *stake = &gang->stake;
    while (gang->running < stake->granted && !list_empty(&stake->queue))
        start_turn(gang);
    if (gang->running < stake->granted || 4 * stake->outbox_pieces >= stake->granted)
        report_flush(stake);
    tell_lanes(gang);
    if (stake->granted > 0 || gang->running > 0)
        return;
    report_fini(stake);
    HASH_DEL(stake->worker->stakes, stake);
    free(gang);
}

static struct stake *find_share(const struct stand_in *worker, uint64_t id)
{
    struct stake *stake;
    HASH_FIND(hh, worker->rank.stakes, &id, sizeof id, stake);
    return stake;
}

static void on_grant(struct stand_in *worker, const Wire__Grant *grant)
{
    struct stake *stake = find_share(worker, grant->share);
    if (!stake) {
        struct gang *gang = must_alloc(1, sizeof *gang);
        gang->fleet = worker->fleet;
        stake = &gang->stake;
        *stake = (struct stake){grant->share, .worker = &worker->rank, .update.run = on_update};
        list_init(&stake->queue);
        report_init(stake);
        HASH_ADD(hh, worker->rank.stakes, id, sizeof stake->id, stake);
    }
    stake->serial = grant->serial;
    stake->granted = grant->lanes;
    if (grant->recall || grant->lanes == 0) {
        LIST_EACH (struct range, range, &stake->queue, node)
            report_returned(stake, &range->batch, false);
        ranges_clear(&stake->queue);
    }
    hub_defer(worker->rank.hub, &stake->update);
}

static void on_packages(struct stand_in *worker, const struct incoming *incoming)
{
    const Wire__Packages *packages = incoming->frame->packages;
    struct stake *stake = find_share(worker, packages->share);
    struct batch batch;
    if (!stake || !incoming_batch(incoming, packages->first, packages->count, &batch))
        die("the broker sent packages for no share");
    ranges_insert(&stake->queue, must(range_create(batch)));
    stake->lane_count = MAX(packages->lane_count, 1);
    hub_defer(worker->rank.hub, &stake->update);
}

/* Two sockets of two NUMA nodes, each with a cache of its own, all below a switch. */
static void advertise(struct stand_in *worker, uint64_t incarnation)
{
    static const struct {
        enum level level;
        unsigned count;
    } shape[] = {{LEVEL_L3, 4}, {LEVEL_NUMA, 4}, {LEVEL_SOCKET, 2}, {LEVEL_NODE, 1}};
    char host[32], objects[11][64], cpus[11][16];
    Wire__Group groups[11], *pointers[11];
    size_t count = 0;
    snprintf(host, sizeof host, "simulated%u", worker->number);
    for (size_t s = 0; s < COUNT_OF(shape); s++) {
        const unsigned cores = FLEET_CORES / shape[s].count;
        for (unsigned i = 0; i < shape[s].count; i++, count++) {
            snprintf(objects[count], sizeof *objects, "%s/%u", host, i);
            snprintf(cpus[count], sizeof *cpus, "%u-%u", i * cores, (i + 1) * cores - 1);
            groups[count] = *MESSAGE(Group, group, .level = shape[s].level,
                                     .object = objects[count], .cores = cores, .cpus = cpus[count]);
            pointers[count] = &groups[count];
        }
    }
    link_send(worker->rank.link,
              FRAME(ADVERT, advert,
                    MESSAGE(Advert, advert, .incarnation = incarnation, .pid = 1, .host = host,
                            .cores = FLEET_CORES, .memory = 512 * GIB, .cpus = cpus[count - 1],
                            .groups = pointers, .n_groups = count)));
}

void stand_in_on_frame(struct stand_in *worker, const struct incoming *incoming)
{
    const Wire__Frame *frame = incoming->frame;
    if (frame->body_case == WIRE__FRAME__BODY_HELLO)
        advertise(worker, frame->hello->incarnation);
    else if (frame->body_case == WIRE__FRAME__BODY_GRANT)
        on_grant(worker, frame->grant);
    else if (frame->body_case == WIRE__FRAME__BODY_PACKAGES)
        on_packages(worker, incoming);
    else if (frame->body_case != WIRE__FRAME__BODY_JOB &&
             frame->body_case != WIRE__FRAME__BODY_FORGET)
        die("the broker sent a frame that is not simulated");
}

void stand_in_beat(struct stand_in *worker)
{
    link_send(worker->rank.link,
              FRAME(HEARTBEAT, heartbeat,
                    MESSAGE(Heartbeat, heartbeat, .load = drand48(), .free_memory = 256 * GIB)));
}
