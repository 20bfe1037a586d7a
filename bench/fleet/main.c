/* fleet DIR ISLANDS WORKERS PACKAGE_MS SPREAD
 * Joins the broker of DIR as ISLANDS relays with WORKERS simulated workers each. It ends when its
 * input does, and prints how many lanes were busy at once. */
#include "bench/fleet/fleet.h"

#include "bench/programs/bench.h"
#include "common/alloc.h"
#include "transport/dial.h"

#include <unistd.h>

struct island {
    struct fleet *fleet;
    struct link *link;
    struct stand_in *workers;
    uint32_t first, count;
    uv_timer_t beat;
};

static void on_beat(uv_timer_t *timer)
{
    struct island *island = timer->data;
    link_send(island->link, FRAME(HEARTBEAT, heartbeat, MESSAGE(Heartbeat, heartbeat)));
    for (uint32_t i = 0; i < island->count; i++)
        stand_in_beat(&island->workers[i]);
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    struct island *island = user;
    const Wire__Frame *frame = incoming->frame;
    if (frame->via > island->count)
        return false;
    if (frame->via > 0) {
        stand_in_on_frame(&island->workers[frame->via - 1], incoming);
    } else if (frame->body_case == WIRE__FRAME__BODY_HELLO) {
        const uint64_t beat_ms = frame->hello->silence_ms / BEATS_PER_SILENCE + 1;
        uv_timer_start(&island->beat, on_beat, (uint64_t)lrand48() % beat_ms, beat_ms);
    }
    return true;
}

static void on_close(void *user, const inspan_error *error)
{
    die(error->message);
}

static void on_dialled(void *user, struct channel channel, const inspan_error *failure)
{
    static const struct link_handler handler = {on_frame, on_close};
    struct island *island = user;
    struct hub *hub = island->fleet->hub;
    inspan_error error;
    if (failure || link_open(hub, channel, &island->link, &error) != 0)
        die(failure ? failure->message : error.message);
    link_listen(island->link, &handler, island);
    uv_timer_init(hub->loop, &island->beat);
    island->beat.data = island;

    uint32_t *ranks = must_alloc(island->count, sizeof *ranks);
    island->workers = must_alloc(island->count, sizeof *island->workers);
    for (uint32_t i = 0; i < island->count; i++) {
        ranks[i] = i;
        island->workers[i] = (struct stand_in){
            {hub, must(link_branch(island->link, i + 1))}, island->fleet, island->first + i};
    }
    Wire__Island *terms = MESSAGE(Island, island, .ranks = ranks, .n_ranks = island->count,
                                  .nodes = ranks, .n_nodes = island->count);
    link_send(island->link, FRAME(HELLO, hello,
                                  MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION,
                                          .version = INSPAN_VERSION, .island = terms)));
    free(ranks);
}

static void on_input(uv_poll_t *poll, int status, int events)
{
    const struct fleet *fleet = poll->data;
    printf("{\"most_busy\": %llu}\n", (unsigned long long)fleet->most_running);
    fflush(stdout);
    _exit(0);
}

int main(int argc, char **argv)
{
    static struct fleet fleet;
    if (argc != 6)
        die("usage: fleet DIR ISLANDS WORKERS PACKAGE_MS SPREAD");
    const uint32_t count = (uint32_t)number(argv[2]), workers = (uint32_t)number(argv[3]);
    uv_loop_t *loop = uv_default_loop();
    struct hub *hub;
    inspan_error error;
    if (hub_create(loop, &hub, &error) != 0)
        die(error.message);
    fleet_init(&fleet, hub, number(argv[4]), number(argv[5]));

    struct island *islands = must_alloc(count, sizeof *islands);
    for (uint32_t i = 0; i < count; i++) {
        islands[i] = (struct island){&fleet, .first = i * workers, .count = workers};
        struct dial *dial;
        if (dial_start(loop, argv[1], on_dialled, &islands[i], &dial, &error) != 0)
            die(error.message);
    }
    uv_poll_t input = {.data = &fleet};
    if (uv_poll_init(loop, &input, STDIN_FILENO) != 0)
        die("the input must be a pipe or a terminal");
    uv_poll_start(&input, UV_READABLE, on_input);
    return uv_run(loop, UV_RUN_DEFAULT);
}
