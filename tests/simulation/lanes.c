/* A model worker's shares: it starts and ends lanes as the broker grants them, and says so. */
#include "tests/simulation/lanes.h"

#include "common/alloc.h"

#include <stdlib.h>

/* With no answer to any client in between, more starts than this for each core are thrashing. */
#define MOST_VAIN_STARTS 40

void lanes_tell(struct sim_share *share, struct event event, struct batch batch)
{
    event.worker = share->worker->id;
    event.share = share->id;
    link_post(&share->worker->up, &(struct letter){.event = event, .action.batch = batch});
}

void lane_end(struct lane *lane)
{
    struct sim_share *share = lane->share;
    if (lane->next)
        ranges_insert(&share->queue, lane->next);
    range_destroy(lane->current);
    room_release(share->worker, share->needs, lane);
    timer_set(&share->worker->sim->timeline, &lane->timer, NEVER);
    share->held--;
    share->ready -= lane->ready;
    share->changed = true;
    list_remove(&lane->node);
    free(lane);
}

void lanes_fault(struct sim_share *share, uint32_t most, const char *fault)
{
    share->most = MIN(share->most, most);
    share->fault = fault;
    share->changed = true;
}

static void on_started(struct timer *timer)
{
    struct lane *lane = CONTAINER_OF(timer, struct lane, timer);
    struct sim_share *share = lane->share;
    if (share->worker->plan.setup_fails || share->client->plan.setup_fails) {
        lanes_fault(share, 0, "`setup` failed");
    } else {
        lane->ready = share->changed = true;
        share->ready++;
    }
    lanes_settle(share->worker);
}

static uint32_t lanes_due(const struct sim_share *share)
{
    return MIN(share->granted, share->most);
}

static void start_lanes(struct sim_share *share)
{
    struct sim *sim = share->worker->sim;
    while (share->held < lanes_due(share)) {
        struct lane placed = {.share = share, .timer = {on_started}};
        if (!room_take(share->worker, share->needs, &placed))
            return;
        struct lane *lane = must_alloc(1, sizeof *lane);
        *lane = placed;
        list_add(&share->lanes, &lane->node);
        timer_set(&sim->timeline, &lane->timer, sim_now(sim) + share->client->plan.startup_ns);
        share->held++;
        share->changed = true;
        share->client->lane_starts++;
        EXPECT(sim, ++sim->vain_starts <= MOST_VAIN_STARTS * (sim->cores + sim->client_count));
    }
}

/* Lanes that are still starting go first. */
static void end_surplus(struct sim_share *share)
{
    LIST_EACH (struct lane, lane, &share->lanes, node) {
        const uint32_t lanes = lane->ready ? share->ready : share->held;
        if (lanes > lanes_due(share) && !lane->current)
            lane_end(lane);
    }
    if (lanes_due(share) == 0)
        executor_give_back(share, false);
}

static void report(struct sim_share *share)
{
    if (!share->changed)
        return;
    const uint64_t startup_ns = share->ready ? share->client->plan.startup_ns : 0;
    lanes_tell(share,
               (struct event){
                   EVENT_LANES, .message = share->fault,
                   .lanes = {share->serial, share->held, share->ready, share->most, startup_ns}},
               (struct batch){0});
    share->changed = false;
    share->fault = NULL;
}

static void drop_work(struct sim_share *share)
{
    LIST_EACH (struct lane, lane, &share->lanes, node)
        lane_end(lane);
    ranges_clear(&share->queue);
}

static void forget(struct sim_share *share)
{
    drop_work(share);
    timer_set(&share->worker->sim->timeline, &share->patience, NEVER);
    list_remove(&share->node);
    free(share);
}

void lanes_drop_all(struct sim_worker *worker)
{
    LIST_EACH (struct sim_share, share, &worker->shares, node)
        forget(share);
}

void lanes_settle(struct sim_worker *worker)
{
    LIST_EACH (struct sim_share, share, &worker->shares, node)
        end_surplus(share);
    LIST_EACH (struct sim_share, share, &worker->shares, node) {
        start_lanes(share);
        executor_feed(share);
        report(share);
        if (share->granted == 0 && share->held == 0)
            forget(share);
    }
}

static struct sim_share *find(const struct sim_worker *worker, uint64_t id)
{
    LIST_EACH (struct sim_share, share, &worker->shares, node)
        if (share->id == id)
            return share;
    return NULL;
}

static struct sim_share *create(struct sim_worker *worker, const struct action *action)
{
    struct sim_client *client = worker->sim->clients[action->job - 1];
    struct sim_share *share = must_alloc(1, sizeof *share);
    *share = (struct sim_share){
        .id = action->share,
        .worker = worker,
        .client = client,
        .variant = action->grant.variant,
        .needs = &client->plan.terms.variants[action->grant.variant],
        .most = UINT32_MAX,
        .patience = {executor_on_patience},
    };
    list_init(&share->lanes);
    list_init(&share->queue);
    list_add(&worker->shares, &share->node);
    return share;
}

/* The broker grants nothing that lanes on their way out still hold. */
static void check_commitment(const struct sim_worker *worker)
{
    uint64_t cores = 0, memory = 0;
    LIST_EACH (struct sim_share, share, &worker->shares, node) {
        const uint64_t lanes = MAX(share->granted, share->held);
        cores += lanes * share->needs->cores;
        memory += lanes * share->needs->memory;
    }
    EXPECT(worker->sim, cores <= worker->plan.cores && memory <= worker->plan.memory);
}

static void on_grant(struct sim_share *share, const struct action *action)
{
    struct sim_worker *worker = share->worker;
    EXPECT(worker->sim, action->grant.serial > share->serial);
    if (action->grant.lanes > share->granted) {
        EXPECT(worker->sim, share->serial == 0 || share->granted > 0);
        const uint32_t capacity = room_capacity(worker, share->needs);
        EXPECT(worker->sim, action->grant.lanes <= capacity || worker->lost_devices > 0);
        if (action->grant.lanes > capacity)
            lanes_fault(share, capacity, "the device failed");
    }
    share->granted = action->grant.lanes;
    share->serial = action->grant.serial;
    share->changed = true;
    check_commitment(worker);
    if (action->grant.abort)
        drop_work(share);
    else if (action->grant.recall)
        executor_give_back(share, false);
}

/* Retries are spent only on a package's own failures. */
static void check_attempt(struct sim_client *client, const struct action *action)
{
    const uint32_t attempt = action->assign.attempt;
    EXPECT(client->sim, attempt <= client->plan.terms.retries);
    for (uint64_t i = action->batch.first; attempt && i < batch_end(&action->batch); i++)
        EXPECT(client->sim, attempt <= client->records[i - client->plan.first].failures);
}

static void on_assign(struct sim_share *share, struct action *action)
{
    struct sim *sim = share->worker->sim;
    EXPECT(sim, share->granted > 0 && action->assign.lane_count > 0);
    workload_check(share->client, &action->batch, share->client->plan.package_bytes);
    check_attempt(share->client, action);
    while (action->batch.count > 0) {
        const uint32_t count = MIN(action->assign.lane_count, action->batch.count);
        struct range *range = must(range_create(batch_take(&action->batch, count)));
        range->history.attempts = action->assign.attempt;
        range->deadline_ns = sim_now(sim) + action->assign.patience_ns;
        ranges_insert(&share->queue, range);
    }
}

void lanes_on_letter(void *user, struct letter *letter)
{
    struct sim_worker *worker = user;
    if (worker->state != WORKER_ALIVE)
        return;
    struct sim_share *share = find(worker, letter->action.share);
    if (letter->action.kind == ACTION_GRANT) {
        on_grant(share ? share : create(worker, &letter->action), &letter->action);
    } else {
        EXPECT(worker->sim, share);
        on_assign(share, &letter->action);
    }
    lanes_settle(worker);
}
