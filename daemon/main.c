/* inspand is every rank. Rank 0 is the broker, or a relay to it; it is its node's worker too if no
 * other rank shares that node. All others are workers. */
#include "broker/broker.h"
#include "broker/relay.h"
#include "common/alloc.h"
#include "common/allocation.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/spawn.h"
#include "daemon/options.h"
#include "transport/mpi/island.h"
#include "worker/worker.h"

#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

#define STATUS_OWNED 3 /* another broker owns the directory */

struct rank {
    struct options options;
    struct island *island;
    struct inventory *inventory; /* NULL unless it is a worker */
    uv_loop_t loop;
    struct hub *hub;
    uv_signal_t signals[2];
    struct broker *broker;
    struct relay *relay;
    struct worker_rank *worker;
    struct link *own_links[2]; /* between the broker and the worker of this rank */
    int status;
};

static _Noreturn void die(const inspan_error *error)
{
    log_error("%s", error->message);
    island_abort(EXIT_FAILURE);
}

/* The node's ranks compare what they may use, and each takes its part. */
static void divide_node(struct rank *rank, bool works)
{
    inspan_error error;
    struct slice own = {0};
    if (works && inventory_view(rank->inventory, &own, &error) != 0)
        die(&error);
    const unsigned ranks = (unsigned)island_node_size(rank->island);
    struct slice *views = must_alloc(ranks, sizeof *views);
    island_node_gather(rank->island, &own, views);
    /* Only rank 0 can be no worker, and it is the first of its node. */
    const unsigned skipped = views[0].size == 0;
    if (works && inventory_settle(rank->inventory, views + skipped, ranks - skipped,
                                  (unsigned)island_node_rank(rank->island) - skipped, &error) != 0)
        die(&error);
    for (unsigned i = 0; i < ranks; i++)
        slice_release(&views[i]);
    free(views);
    slice_release(&own);
    if (!works) {
        inventory_destroy(rank->inventory);
        rank->inventory = NULL;
    }
}

static void close_if_done(struct rank *rank)
{
    if (rank->broker || rank->relay || rank->worker)
        return;
    island_detach(rank->island);
    link_close(rank->own_links[0]);
    link_close(rank->own_links[1]);
    for (size_t i = 0; i < COUNT_OF(rank->signals); i++)
        uv_close((uv_handle_t *)&rank->signals[i], NULL);
    hub_close(rank->hub);
}

static void on_first_stopped(struct rank *rank)
{
    rank->broker = NULL;
    rank->relay = NULL;
    if (rank->worker)
        worker_rank_stop(rank->worker);
    close_if_done(rank);
}

static void on_broker_stopped(void *user, bool out_of_time)
{
    ((struct rank *)user)->status = out_of_time ? EX_TEMPFAIL : EXIT_SUCCESS;
    on_first_stopped(user);
}

static void on_relay_stopped(void *user, const inspan_error *error)
{
    if (error) {
        log_error("the island has no broker: %s", error->message);
        ((struct rank *)user)->status = EX_UNAVAILABLE;
    }
    on_first_stopped(user);
}

static void on_worker_stopped(void *user, const inspan_error *error)
{
    struct rank *rank = user;
    rank->worker = NULL;
    if (error) {
        log_error("the worker of rank %d ends: %s", island_rank(rank->island), error->message);
        rank->status = EXIT_FAILURE;
    }
    if (error && (rank->broker || rank->relay))
        island_abort(EXIT_FAILURE);
    close_if_done(rank);
}

static void start_worker(struct rank *rank, struct link *link)
{
    rank->worker = worker_rank_open(rank->hub, link, rank->inventory, on_worker_stopped, rank);
}

static void add_worker(struct rank *rank, struct link *link, int other)
{
    const int node = island_node(rank->island, other);
    if (rank->broker)
        broker_add_worker(rank->broker, link, other, node);
    else
        relay_add_worker(rank->relay, link, other, node);
}

static void start_own_worker(struct rank *rank)
{
    inspan_error error;
    struct channel channel = {0};
    if (link_open_pair(rank->hub, &rank->own_links[0], &channel.fd, &error) != 0 ||
        link_open(rank->hub, channel, &rank->own_links[1], &error) != 0)
        die(&error);
    add_worker(rank, rank->own_links[0], 0);
    start_worker(rank, rank->own_links[1]);
}

/* Some launchers let the other ranks live on when one ends, so they are told. */
static void give_up(struct rank *rank, const inspan_error *error)
{
    log_error("%s", error->message);
    rank->status = error->code == INSPAN_EBUSY ? STATUS_OWNED : EXIT_FAILURE;
    for (int other = 1; other < island_size(rank->island); other++)
        link_send(island_link(rank->island, other), FRAME(BYE, bye, MESSAGE(Bye, bye)));
    close_if_done(rank);
}

static uint64_t work_ends_ns(const struct options *given)
{
    if (!given->ends_at)
        return 0;
    const long long left_s = given->ends_at - time(NULL);
    const long long margin_s = allocation_margin_s(left_s);
    return clock_now_ns() + (uint64_t)MIN(MAX(left_s - margin_s, 0), UINT32_MAX) * SECOND_NS;
}

static void start_broker(struct rank *rank)
{
    const struct options *given = &rank->options;
    const struct broker_options options = {
        .directory = given->directory,
        .tcp = given->listen || island_node_size(rank->island) < island_size(rank->island),
        .until_idle = given->until_idle,
        .take_over = given->take_over,
        .elastic = given->no_workers && island_size(rank->island) == 1,
        .ends_ns = work_ends_ns(given),
        .pools = given->pools,
        .pool_count = given->pool_count,
        .silence_ms = (uint32_t)given->silence_ms,
        .on_stopped = on_broker_stopped,
        .user = rank,
    };
    inspan_error error;
    if (broker_open(rank->hub, &options, &rank->broker, &error) != 0)
        give_up(rank, &error);
}

static void start_relay(struct rank *rank)
{
    const struct options *given = &rank->options;
    rank->relay =
        relay_open(rank->hub, &(struct relay_options){.directory = given->directory,
                                                      .allocation = allocation_id(),
                                                      .ends_ns = work_ends_ns(given),
                                                      .idle_ms = (uint64_t)given->idle_ms,
                                                      .silence_ms = (uint32_t)given->silence_ms,
                                                      .on_stopped = on_relay_stopped,
                                                      .user = rank});
}

static void start_first(struct rank *rank)
{
    (rank->options.join ? start_relay : start_broker)(rank);
    if (!rank->broker && !rank->relay)
        return;
    if (rank->inventory)
        start_own_worker(rank);
    for (int other = 1; other < island_size(rank->island); other++)
        add_worker(rank, island_link(rank->island, other), other);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct rank *rank = handle->data;
    if (rank->broker)
        broker_stop(rank->broker, false);
    else if (rank->relay)
        relay_stop(rank->relay);
    else if (rank->worker)
        worker_rank_stop(rank->worker);
}

/* A supervisor stops its broker by a query. A signal then means that the launcher is giving up, and
 * must look like a crash, so that clients wait for the next broker. */
static void watch_signals(struct rank *rank)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    const bool supervised =
        island_rank(rank->island) == 0 && !rank->options.join && getenv("INSPAN_SUPERVISED");
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(&rank->loop, &rank->signals[i]);
        rank->signals[i].data = rank;
        if (!supervised)
            uv_signal_start(&rank->signals[i], on_signal, numbers[i]);
    }
}

static void on_offline_stopped(void *hub, bool out_of_time)
{
    hub_close(hub);
}

static int serve_offline(const struct options *given)
{
    uv_loop_t loop;
    struct hub *hub;
    struct broker *broker;
    inspan_error error = {INSPAN_ESYSTEM, "cannot make an event loop"};
    if (uv_loop_init(&loop) != 0 || hub_create(&loop, &hub, &error) != 0 ||
        broker_open(hub,
                    &(struct broker_options){.directory = given->directory,
                                             .offline = true,
                                             .take_over = given->take_over,
                                             .silence_ms = (uint32_t)given->silence_ms,
                                             .on_stopped = on_offline_stopped,
                                             .user = hub},
                    &broker, &error) != 0) {
        log_error("%s", error.message);
        return EXIT_FAILURE;
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    inventory_probe_main(argc, argv);
    static struct rank rank;
    options_parse(&rank.options, argc, argv);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    spawn_fill_standard_fds();
    spawn_raise_file_limit();
    if (rank.options.offline)
        return serve_offline(&rank.options);

    inspan_error error;
    rank.inventory = inventory_begin(rank.options.opencl);
    if (island_start(&rank.island, &error) != 0)
        die(&error);
    const bool first = island_rank(rank.island) == 0;
    divide_node(&rank, !first || (!rank.options.no_workers && island_node_size(rank.island) == 1));

    if (uv_loop_init(&rank.loop) != 0)
        die(&(inspan_error){INSPAN_ESYSTEM, "cannot make an event loop"});
    if (hub_create(&rank.loop, &rank.hub, &error) != 0 ||
        island_attach(rank.island, rank.hub, &error) != 0)
        die(&error);
    watch_signals(&rank);
    if (first)
        start_first(&rank);
    else
        start_worker(&rank, island_link(rank.island, 0));
    uv_run(&rank.loop, UV_RUN_DEFAULT);

    uv_loop_close(&rank.loop);
    inventory_destroy(rank.inventory);
    island_finish(rank.island, rank.status);
    return rank.status;
}
