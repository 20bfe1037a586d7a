#include "transport/hub.h"

#include "common/error.h"

#include <stdlib.h>

#define LAZY_MS 4
#define SWEEP_MS 2000

/* Runs the chores that are due now; those that they add wait for the next time. */
static void run_chores(struct list *chores)
{
    struct list due;
    list_move(&due, chores);
    for (struct chore *chore; (chore = LIST_FRONT(&due, struct chore, node));) {
        list_remove(&chore->node);
        chore->run(chore);
    }
}

void hub_settle(struct hub *hub)
{
    while (!list_empty(&hub->chores) || !list_empty(&hub->flushes))
        run_chores(list_empty(&hub->chores) ? &hub->flushes : &hub->chores);
    uv_idle_stop(&hub->wake);
    if (list_empty(&hub->lazy_chores))
        uv_timer_stop(&hub->lazy_timer);
}

static void on_prepare(uv_prepare_t *prepare)
{
    hub_settle(prepare->data);
}

/* The idle handle only keeps the loop from sleeping, if a chore comes from a later prepare handle.
 */
static void on_wake(uv_idle_t *wake)
{
}

static void on_lazy_timer(uv_timer_t *timer)
{
    run_chores(&((struct hub *)timer->data)->lazy_chores);
}

static void on_sweep_timer(uv_timer_t *timer)
{
    struct hub *hub = timer->data;
    run_chores(&hub->sweep_chores);
    const bool more = arena_sweep(hub->arena);
    if (mappings_sweep(hub->mappings) || more)
        hub_sweep_later(hub);
}

static void hub_destroy(struct hub *hub)
{
    arena_close(hub->arena);
    mappings_close(hub->mappings);
    free(hub);
}

static void adopt(struct hub *hub, void *handle)
{
    ((uv_handle_t *)handle)->data = hub;
    uv_unref(handle);
    hub->open_handles++;
}

int hub_create(uv_loop_t *loop, struct hub **created, inspan_error *error)
{
    struct hub *hub = calloc(1, sizeof *hub);
    if (!hub)
        return error_no_memory(error);
    if (!(hub->mappings = mappings_create()) || !(hub->arena = arena_create())) {
        const int code = error_system(error, "cannot set up shared memory");
        hub_destroy(hub);
        return code;
    }
    hub->loop = loop;
    list_init(&hub->chores);
    list_init(&hub->flushes);
    list_init(&hub->lazy_chores);
    list_init(&hub->sweep_chores);
    uv_prepare_init(loop, &hub->prepare);
    uv_idle_init(loop, &hub->wake);
    uv_timer_init(loop, &hub->lazy_timer);
    uv_timer_init(loop, &hub->sweep_timer);
    adopt(hub, &hub->prepare);
    adopt(hub, &hub->wake);
    adopt(hub, &hub->lazy_timer);
    adopt(hub, &hub->sweep_timer);
    uv_prepare_start(&hub->prepare, on_prepare);
    uv_ref((uv_handle_t *)&hub->prepare);
    *created = hub;
    return 0;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct hub *hub = handle->data;
    if (--hub->open_handles > 0)
        return;
    run_chores(&hub->sweep_chores);
    hub_destroy(hub);
}

void hub_close(struct hub *hub)
{
    if (!hub)
        return;
    hub->closing = true;
    uv_close((uv_handle_t *)&hub->prepare, on_handle_closed);
    uv_close((uv_handle_t *)&hub->wake, on_handle_closed);
    uv_close((uv_handle_t *)&hub->lazy_timer, on_handle_closed);
    uv_close((uv_handle_t *)&hub->sweep_timer, on_handle_closed);
}

struct slice hub_alloc(struct hub *hub, size_t size)
{
    if (size < HUB_SHARE_BYTES)
        return slice_alloc(size);
    hub_sweep_later(hub);
    const struct slice shared = arena_alloc(hub->arena, size);
    return shared.blob ? shared : slice_alloc(size);
}

static void defer(struct hub *hub, struct list *chores, struct chore *chore)
{
    list_add(chores, &chore->node);
    if (!hub->closing)
        uv_idle_start(&hub->wake, on_wake);
}

void hub_defer(struct hub *hub, struct chore *chore)
{
    defer(hub, &hub->chores, chore);
}

void hub_defer_flush(struct hub *hub, struct chore *chore)
{
    defer(hub, &hub->flushes, chore);
}

static void start_once(uv_timer_t *timer, uv_timer_cb callback, uint64_t delay_ms)
{
    if (!uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, callback, delay_ms, 0);
}

void hub_defer_lazily(struct hub *hub, struct chore *chore)
{
    list_add(&hub->lazy_chores, &chore->node);
    start_once(&hub->lazy_timer, on_lazy_timer, LAZY_MS);
}

void hub_defer_to_sweep(struct hub *hub, struct chore *chore)
{
    list_add(&hub->sweep_chores, &chore->node);
    hub_sweep_later(hub);
}

void hub_sweep_later(struct hub *hub)
{
    start_once(&hub->sweep_timer, on_sweep_timer, SWEEP_MS);
}
