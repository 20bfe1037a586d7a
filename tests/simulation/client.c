/* A model of libinspan's side of a job. */
#include "tests/simulation/simulation.h"

#include "common/alloc.h"
#include "common/error.h"

#include <stdlib.h>

#define REPORT_BYTES (64 * KIB)
#define CHUNK_BYTES (256 * KIB)
#define LEAST_PART 64 /* of the broker's window that is worth refilling */
#define MOST_RECORDS 1000000

static void tell(struct sim_client *client, struct event event, struct batch batch)
{
    event.job = client->id;
    link_post(&client->up, &(struct letter){.event = event, .action.batch = batch});
}

static void tell_of(struct sim_client *client, enum event_kind kind)
{
    tell(client, (struct event){kind, .job_terms = &client->plan.terms}, (struct batch){0});
}

static uint64_t first_in(const struct list *ranges)
{
    return list_empty(ranges) ? UINT64_MAX : RANGES_FRONT(ranges)->batch.first;
}

static uint64_t first_outcome(const struct sim_client *client)
{
    return MIN(first_in(&client->results), first_in(&client->failures));
}

static uint64_t package_weight(const struct sim_client *client)
{
    return client->plan.package_bytes + ITEM_OVERHEAD_BYTES;
}

/* As in libinspan, the last package may overshoot the window in bytes. */
static uint64_t room(const struct sim_client *client)
{
    const struct job_plan *plan = &client->plan;
    const uint64_t window = MIN(client->window_packages, plan->window ? plan->window : UINT64_MAX);
    const uint64_t unprocessed = client->written - client->processed;
    if (client->ended || unprocessed >= window ||
        unprocessed >= client->window_packages - client->window_packages / LEAST_PART ||
        client->unanswered_bytes >= client->window_bytes - client->window_bytes / LEAST_PART)
        return 0;
    const uint64_t end = client->processed < plan->first_wave ? plan->first_wave : plan->count;
    const uint64_t bytes = MIN(client->window_bytes - client->unanswered_bytes, CHUNK_BYTES);
    return MIN(MIN(window - unprocessed, end - client->written),
               MIN(plan->chunk, (bytes - 1) / package_weight(client) + 1));
}

static uint64_t write_some(struct sim_client *client)
{
    const uint64_t count = room(client);
    if (count == 0)
        return 0;
    if (client->written == client->plan.first_wave)
        client->wave_ns = sim_now(client->sim);
    const struct batch batch = workload_batch(client, client->plan.first + client->written, count,
                                              client->plan.package_bytes);
    client->written += count;
    client->unanswered_bytes += batch_weight(&batch);
    ranges_insert(&client->unanswered, must(range_create(batch)));
    tell(client, (struct event){EVENT_PACKAGES}, batch_ref(&batch));
    return count;
}

static uint64_t process_some(struct sim_client *client)
{
    const uint64_t first = first_outcome(client);
    if (first == UINT64_MAX || (!client->plan.unordered && first > first_in(&client->unanswered)))
        return 0;
    const bool failure = first == first_in(&client->failures);
    struct range *outcome = RANGES_FRONT(failure ? &client->failures : &client->results);
    const uint64_t count = outcome->batch.count;
    client->unreported_bytes += failure ? FAILURE_WEIGHT : batch_weight(&outcome->batch);
    client->processed += count;
    range_destroy(outcome);
    return count;
}

static void report(struct sim_client *client)
{
    const uint64_t bytes = client->unreported_bytes;
    if (bytes == 0 || (bytes < REPORT_BYTES && first_outcome(client) == UINT64_MAX))
        return;
    const uint64_t floor = MIN(MIN(first_in(&client->unanswered), first_outcome(client)),
                               client->plan.first + client->written);
    tell(client, (struct event){EVENT_CONSUMED, .index = floor, .bytes = bytes}, (struct batch){0});
    client->unreported_bytes = 0;
}

static void on_turn(struct timer *timer)
{
    struct sim_client *client = CONTAINER_OF(timer, struct sim_client, timer);
    if (client->paused || client->finished || client->cancelled)
        return;
    const uint64_t processed = process_some(client), written = write_some(client);
    if (!client->ended && client->written == client->plan.count) {
        client->ended = true;
        tell_of(client, EVENT_INPUT_ENDED);
    }
    report(client);
    if (processed || written)
        timer_set(&client->sim->timeline, timer,
                  sim_now(client->sim) + processed * client->plan.process_ns +
                      written * client->plan.build_ns);
}

static void wake(struct sim_client *client)
{
    if (!client->timer.place)
        timer_set(&client->sim->timeline, &client->timer, 0);
}

static void accept_outcome(struct sim_client *client, struct list *outcomes, struct batch batch)
{
    workload_strike(client->sim, &client->unanswered, batch.first, batch.count);
    client->unanswered_bytes -= batch.count * package_weight(client);
    ranges_insert(outcomes, must(range_create(batch)));
    client->last_result_ns = sim_now(client->sim);
    if (!client->first_result_ns)
        client->first_result_ns = client->last_result_ns;
}

static void on_failure(struct sim_client *client, uint64_t index)
{
    accept_outcome(client, &client->failures, (struct batch){index, 1});
    client->failed++;
    if (client->plan.terms.on_error == ON_ERROR_STOP) {
        client->stop_index = MIN(client->stop_index, index);
        client->ended = true;
    }
}

static void finish(struct sim_client *client, int code, const char *message)
{
    error_set(&client->error, code, "%s", message);
    client->finished = true;
    client->finished_ns = sim_now(client->sim);
}

static void on_letter(void *user, struct letter *letter)
{
    struct sim_client *client = user;
    const struct action *action = &letter->action;
    EXPECT(client->sim, !client->finished);
    if (action->kind == ACTION_RESULTS) {
        workload_check(client, &action->batch,
                       workload_result_bytes(&client->plan, action->batch.first));
        accept_outcome(client, &client->results, batch_ref(&action->batch));
        client->done += action->batch.count;
    } else if (action->kind == ACTION_FAILURE) {
        on_failure(client, action->failure.index);
    } else if (action->kind == ACTION_WINDOW) {
        client->window_packages = action->window.packages;
        client->window_bytes = action->window.bytes;
        client->largest_window_bytes = MAX(client->largest_window_bytes, client->window_bytes);
    } else if (action->kind == ACTION_NOTICE) {
        char *notices = must_format("%s%s\n", client->notices, action->message);
        free(client->notices);
        client->notices = notices;
    } else {
        finish(client, action->code, action->message);
    }
    wake(client);
}

static void disconnect(struct sim_client *client)
{
    link_cut(&client->up);
    link_cut(&client->down);
    ranges_clear(&client->open);
}

void client_reconnect(struct sim_client *client)
{
    disconnect(client);
    if (client->cancelled && !client->finished)
        finish(client, INSPAN_ECANCELLED, "cancelled");
    if (client->finished)
        return;
    tell_of(client, EVENT_JOB_OPENED);
    LIST_EACH (struct range, range, &client->unanswered, node)
        if (range->batch.first < client->stop_index)
            tell(client, (struct event){EVENT_PACKAGES}, batch_ref(&range->batch));
    if (client->ended)
        tell_of(client, EVENT_INPUT_ENDED);
    client->unreported_bytes = 0;
    wake(client);
}

static struct job_plan with_defaults(struct job_plan plan)
{
    if (plan.terms.variant_count == 0)
        plan.terms.variant_count = 1;
    for (struct needs *needs = plan.terms.variants; needs < plan.terms.variants + LIMIT_VARIANTS;
         needs++) {
        needs->cores = MAX(needs->cores, 1);
        needs->within = needs->within ? needs->within : LEVEL_NODE;
    }
    plan.chunk = plan.chunk ? plan.chunk : LIMIT_BATCH_COUNT;
    plan.startup_ns = plan.startup_ns ? plan.startup_ns : MS_NS;
    return plan;
}

struct sim_client *sim_add_job(struct sim *sim, struct job_plan plan)
{
    EXPECT(sim, sim->client_count < MOST_JOBS);
    struct sim_client *client = sim->clients[sim->client_count++] = must_alloc(1, sizeof *client);
    *client = (struct sim_client){
        .sim = sim,
        .id = sim->client_count,
        .plan = with_defaults(plan),
        .timer = {on_turn},
        .stop_index = UINT64_MAX,
        .window_packages = FIRST_WINDOW_PACKAGES,
        .window_bytes = FIRST_WINDOW_BYTES,
        .largest_window_bytes = FIRST_WINDOW_BYTES,
        .opened_ns = sim_now(sim),
        .notices = must_strdup(""),
    };
    if (plan.count <= MOST_RECORDS)
        client->records = must_alloc(plan.count + 1, sizeof *client->records);
    link_init(&client->up, &sim->timeline, broker_receive, sim);
    link_init(&client->down, &sim->timeline, on_letter, client);
    list_init(&client->unanswered);
    list_init(&client->results);
    list_init(&client->failures);
    list_init(&client->open);
    sim_progress(sim);
    client_reconnect(client);
    return client;
}

void client_destroy(struct sim_client *client)
{
    disconnect(client);
    timer_set(&client->sim->timeline, &client->timer, NEVER);
    ranges_clear(&client->unanswered);
    ranges_clear(&client->results);
    ranges_clear(&client->failures);
    free(client->records);
    free(client->notices);
    free(client);
}

void client_pause(struct sim_client *client, bool paused)
{
    client->paused = paused;
    wake(client);
}

void client_cancel(struct sim_client *client)
{
    client->cancelled = client->ended = true;
    tell(client,
         (struct event){EVENT_JOB_ABORTED, .code = INSPAN_ECANCELLED, .message = "cancelled"},
         (struct batch){0});
}
