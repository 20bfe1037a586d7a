/* inspan_run: drives a stream on a loop of its own, from the calling thread. That thread holds the
 * deputy's lock except while it is in the user's callbacks. */
#include "common/error.h"
#include "common/spawn.h"
#include "libclient/deputy.h"
#include "libclient/program.h"
#include "libclient/progress.h"
#include "libclient/spec.h"
#include "libclient/stream.h"

/* The loop gets a turn after this much is built, so that workers need not wait for a whole window.
 */
#define TURN_BYTES (256 * KIB)

struct run {
    uv_loop_t loop;
    uv_timer_t redraw;
    inspan_client *client;
    inspan_stream *stream;
    struct deputy deputy;
    struct progress progress;
    bool input_over, sleeping;
};

/* The stream may have changed just before the loop would sleep; it must not. */
static void on_change(struct chore *chore)
{
    struct run *run = CONTAINER_OF(chore, inspan_stream, on_change)->client->loop->data;
    if (run->sleeping)
        uv_stop(&run->loop);
}

static void on_redraw(uv_timer_t *timer)
{
    struct run *run = timer->loop->data;
    if (run->sleeping)
        uv_stop(&run->loop);
}

static void on_duty(void *user)
{
    buffer_flush(&((struct run *)user)->stream->packages);
}

static struct tally tally_of(const struct run *run)
{
    const inspan_stream *stream = run->stream;
    return (struct tally){stream->done, stream->failed,
                          run->input_over ? buffer_index(&stream->packages) : stream->job.total};
}

/* Builds packages until the room is used or the loop is due. Returns 0, INSPAN_END or an error. */
static int build_some(struct run *run, struct room room, inspan_error *error)
{
    const inspan_job *job = &run->stream->job;
    inspan_buffer *packages = &run->stream->packages;
    const uint64_t end = buffer_index(packages) + room.packages;
    const uint64_t most_bytes = MIN(room.bytes, TURN_BYTES);
    uint64_t bytes = 0;
    int code = 0;
    for (uint64_t index = buffer_index(packages); index < end && bytes < most_bytes; index++) {
        code = job->build(job->user, index, packages);
        if (UNLIKELY(code | packages->failure)) {
            if (packages->failure)
                code = buffer_error(packages, "package", error);
            else if (code != INSPAN_END)
                code = error_set(error, INSPAN_ECALLBACK, "`build` returned %d for package %llu",
                                 code, (unsigned long long)index);
            buffer_discard(packages);
            break;
        }
        bytes += buffer_item_size(packages) + ITEM_OVERHEAD_BYTES;
        if (buffer_commit(packages) ||
            atomic_load_explicit(&run->deputy.called, memory_order_relaxed))
            break;
    }
    run->stream->written_bytes += bytes;
    return code;
}

static void build(struct run *run)
{
    const struct room room = stream_room(run->stream);
    if (room.packages == 0)
        return;
    deputy_leave(&run->deputy);
    if (room.packages > 1)
        deputy_come_soon(&run->deputy);
    inspan_error error;
    const int code = build_some(run, room, &error);
    deputy_arrive(&run->deputy);
    buffer_send(&run->stream->packages);
    run->input_over = code == INSPAN_END;
    if (run->input_over)
        stream_end(run->stream);
    else if (code != 0)
        stream_cancel(run->stream, &error);
}

static bool print(struct run *run)
{
    struct range *printed = stream_next_printed(run->stream);
    if (!printed)
        return false;
    deputy_leave(&run->deputy);
    progress_hide(&run->progress);
    stream_print(run->stream, printed);
    deputy_arrive(&run->deputy);
    stream_printed(run->stream, printed);
    return true;
}

static bool process(struct run *run)
{
    struct range *outcome = stream_next_outcome(run->stream);
    if (!outcome)
        return false;
    deputy_leave(&run->deputy);
    if (run->progress.shares_terminal || outcome->kind == OUTCOME_FAILURE)
        progress_hide(&run->progress);
    uint32_t count;
    inspan_error error;
    const int code = stream_deliver(&run->stream->job, outcome, &(bool){false}, &count, &error);
    deputy_arrive(&run->deputy);
    if (code != 0)
        stream_cancel(run->stream, &error);
    stream_processed(run->stream, outcome, count);
    return true;
}

/* All that has arrived is processed before more is built, since `build` may block for long. While
 * a backlog is processed the deputy may add to it, but only up to the window. */
static void drive(struct run *run)
{
    struct hub *hub = run->client->hub;
    while (!stream_is_over(run->stream)) {
        while (print(run) || process(run))
            ;
        stream_report(run->stream);
        progress_update(&run->progress, tally_of(run));
        build(run);
        hub_settle(hub);
        run->sleeping = stream_room(run->stream).packages == 0 && !stream_has_news(run->stream);
        uv_run(&run->loop, run->sleeping ? UV_RUN_ONCE : UV_RUN_NOWAIT);
        run->sleeping = false;
    }
    progress_finish(&run->progress, tally_of(run));
}

static int open_and_drive(struct run *run, const inspan_job *job, inspan_error *error)
{
    const inspan_client_options options = {.dir = job->dir, .start = true};
    Wire__Job *spec = NULL;
    int code = inspan_connect(&run->loop, &options, &run->client, error);
    if (code == 0)
        code = spec_create(job, &spec, error);
    if (code == 0)
        code = stream_create(run->client, spec, job, on_change, &run->stream, error);
    if (code != 0)
        return code;
    run->stream->packages.lock = &run->deputy.lock;
    progress_init(&run->progress, job->progress == INSPAN_PROGRESS_AUTO);
    if (run->progress.enabled)
        uv_timer_start(&run->redraw, on_redraw, PROGRESS_PERIOD_MS, PROGRESS_PERIOD_MS);
    if ((code = deputy_start(&run->deputy, error)) != 0)
        return code;
    deputy_arrive(&run->deputy);
    drive(run);
    deputy_leave(&run->deputy);
    deputy_stop(&run->deputy);
    return stream_verdict(run->stream, error);
}

int inspan_run_sized(size_t job_size, const inspan_job *given, inspan_error *error)
{
    inspan_job job;
    if (!copy_sized(&job, sizeof job, given, job_size))
        return error_set(error, INSPAN_EINVAL, "the job needs a newer libinspan");
    if (!job.build)
        return error_set(error, INSPAN_EINVAL, "the job has no `build`");
    struct run run = {
        .deputy = {PTHREAD_MUTEX_INITIALIZER, .loop = &run.loop, .on_duty = on_duty, .user = &run}};
    spawn_fill_standard_fds();
    if (uv_loop_init(&run.loop) != 0)
        return error_system(error, "cannot make an event loop");
    run.loop.data = &run;
    uv_timer_init(&run.loop, &run.redraw);
    const int code = open_and_drive(&run, &job, error);
    stream_destroy(run.stream);
    inspan_close(run.client);
    uv_close((uv_handle_t *)&run.redraw, NULL);
    uv_run(&run.loop, UV_RUN_DEFAULT);
    uv_loop_close(&run.loop);
    return code;
}
