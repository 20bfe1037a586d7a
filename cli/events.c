#include "cli/events.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/util.h"

#include <unistd.h>

int events_init(struct events *events, inspan_error *error)
{
    const int failure = uv_loop_init(&events->loop);
    if (failure)
        return error_set(error, INSPAN_ESYSTEM, "cannot make an event loop: %s",
                         uv_strerror(failure));
    uv_timer_init(&events->loop, &events->timer);
    return 0;
}

void events_fini(struct events *events)
{
    uv_close((uv_handle_t *)&events->timer, NULL);
    while (uv_run(&events->loop, UV_RUN_DEFAULT))
        continue;
    uv_loop_close(&events->loop);
}

static void on_deadline(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

void events_wait(struct events *events, uint64_t deadline_ms)
{
    const uint64_t now = now_ms();
    uv_update_time(&events->loop);
    uv_timer_start(&events->timer, on_deadline, deadline_ms - MIN(deadline_ms, now), 0);
    uv_run(&events->loop, UV_RUN_ONCE);
    uv_timer_stop(&events->timer);
}

uint64_t now_ms(void)
{
    return clock_now_ns() / MS_NS;
}

uint64_t nap_length_ms(uint64_t since_ms)
{
    const uint64_t waited_ms = now_ms() - since_ms;
    return MIN(1 + waited_ms / 200, 50);
}

void nap(uint64_t since_ms)
{
    usleep((useconds_t)nap_length_ms(since_ms) * 1000);
}
