#include "libclient/stream.h"

#include "common/error.h"

#include <stdlib.h>

#define CRUMBS 32
#define MOST_FRUITLESS_OPENINGS 10

static void changed(inspan_stream *stream)
{
    hub_defer(stream->client->hub, &stream->on_change);
}

static struct link *link_of(const inspan_stream *stream)
{
    return stream->finished ? NULL : client_link(stream->client);
}

static void send_packages(inspan_stream *stream, const struct batch *batch, uint64_t carried)
{
    Wire__Packages *packages =
        MESSAGE(Packages, packages, .job = stream->handle, .first = batch->first,
                .count = batch->count, .carried = carried);
    if (link_of(stream) && batch->first < stream->stop_index)
        link_send_batch(link_of(stream), FRAME(PACKAGES, packages, packages), batch);
}

static void send_end(inspan_stream *stream)
{
    if (link_of(stream) && !job_is_read(stream->spec))
        link_send(link_of(stream),
                  FRAME(END, end, MESSAGE(End, end, .job = stream->handle, .count = stream->sent)));
}

static void on_packages(void *user, struct batch batch)
{
    inspan_stream *stream = user;
    struct range *range = range_create(batch);
    if (!range) {
        stream_cancel(stream, &(inspan_error){INSPAN_ENOMEM, "out of memory"});
        return;
    }
    range->carried = stream->carried;
    stream->carried += stream->carried ? batch.count : 0;
    stream->sent = batch_end(&batch);
    list_add(&stream->unanswered, &range->node);
    if (!stream->cancelled)
        send_packages(stream, &range->batch, range->carried);
}

static void finish(inspan_stream *stream, const inspan_error *error)
{
    if (stream->finished)
        return;
    if (stream->error.code == 0)
        stream->error = *error;
    stream->finished = stream->ended = true;
    changed(stream);
}

/* Opens the job on a link, which need not be its first. */
static void send_job(inspan_stream *stream)
{
    const uint64_t progress = stream->done + stream->failed + stream->processed;
    stream->fruitless_openings =
        progress == stream->progress_at_opening ? stream->fruitless_openings + 1 : 1;
    stream->progress_at_opening = progress;
    if (stream->fruitless_openings > MOST_FRUITLESS_OPENINGS) {
        finish(stream, &(inspan_error){
                           INSPAN_ENOCLUSTER,
                           "the broker was lost again and again while the job made no progress; "
                           "the job may be what takes it down (see the cluster's log)"});
        return;
    }
    if (job_is_read(stream->spec)) {
        stream->spec->start = stream->sent = stream_floor(stream);
        ranges_clear(&stream->unanswered);
        ranges_clear(&stream->answered);
        ranges_clear(&stream->outcomes);
    }
    stream->spec->done = stream->done;
    stream->spec->failed = stream->failed;
    link_send_slice(link_of(stream), FRAME(JOB, job, stream->spec), &stream->shared);
    if (stream->spec->reopened)
        stream_send_consumed(stream, 0);
    stream->spec->reopened = true;
    LIST_EACH (struct range, range, &stream->unanswered, node)
        send_packages(stream, &range->batch, range->carried);
    if (stream->ended)
        send_end(stream);
    stream->unreported_bytes = 0;
}

static int prepare(inspan_stream *stream, inspan_error *error)
{
    const inspan_job *job = &stream->job;
    stream->spec->handle = stream->handle;
    stream->spec->shared_size = job->shared.size;
    stream->ended = job_is_read(stream->spec);
    stream->sent = stream->spec->start;
    if (job->shared.size) {
        if (!(stream->shared = hub_alloc(stream->client->hub, job->shared.size)).blob)
            return error_no_memory(error);
        memcpy(stream->shared.data, job->shared.data, job->shared.size);
    }
    if (buffer_init(&stream->packages, stream->client->hub, on_packages, stream) != 0)
        return error_no_memory(error);
    HASH_ADD(hh, stream->client->streams, handle, sizeof stream->handle, stream);
    return stream->hh.tbl ? 0 : error_no_memory(error);
}

int stream_create(inspan_client *client, Wire__Job *spec, const inspan_job *job,
                  void (*on_change)(struct chore *), inspan_stream **created, inspan_error *error)
{
    inspan_stream *stream = client->closing ? NULL : calloc(1, sizeof *stream);
    if (!stream) {
        message_free(spec);
        return client->closing ? error_set(error, INSPAN_EINVAL, "the client is closed")
                               : error_no_memory(error);
    }
    stream->spec = spec;
    stream->job = *job;
    stream->client = client;
    stream->handle = ++client->last_handle;
    stream->on_change.run = on_change;
    stream->window_packages = FIRST_WINDOW_PACKAGES;
    stream->window_bytes = FIRST_WINDOW_BYTES;
    stream->stop_index = UINT64_MAX;
    list_init(&stream->unanswered);
    list_init(&stream->outcomes);
    list_init(&stream->printed);
    list_init(&stream->answered);
    const int code = prepare(stream, error);
    if (code != 0) {
        stream_destroy(stream);
        return code;
    }
    if (link_of(stream))
        send_job(stream);
    client_need_broker(client);
    *created = stream;
    return 0;
}

void stream_destroy(inspan_stream *stream)
{
    if (!stream)
        return;
    if (stream->hh.tbl)
        HASH_DEL(stream->client->streams, stream);
    list_remove(&stream->on_change.node);
    ranges_clear(&stream->unanswered);
    ranges_clear(&stream->outcomes);
    ranges_clear(&stream->printed);
    ranges_clear(&stream->answered);
    buffer_fini(&stream->packages);
    slice_release(&stream->shared);
    message_free(stream->spec);
    free(stream);
}

/* A full window is not refilled in crumbs, each of which would be a batch. The user's own window
 * is exact. */
struct room stream_room(const inspan_stream *stream)
{
    const uint64_t packages = buffer_index(&stream->packages) - stream->processed;
    const uint64_t bytes = stream->written_bytes - stream->answered_bytes;
    const uint64_t own = stream->job.window ? stream->job.window : UINT64_MAX;
    if (stream->ended || packages >= own ||
        packages >= stream->window_packages - stream->window_packages / CRUMBS ||
        bytes >= stream->window_bytes - stream->window_bytes / CRUMBS)
        return (struct room){0};
    return (struct room){MIN(own, stream->window_packages) - packages,
                         stream->window_bytes - bytes};
}

void stream_end(inspan_stream *stream)
{
    if (stream->ended)
        return;
    buffer_flush(&stream->packages);
    stream->ended = true;
    send_end(stream);
}

void stream_cancel(inspan_stream *stream, const inspan_error *cause)
{
    if (stream->cancelled)
        return;
    stream->cancelled = stream->ended = true;
    stream->error = *cause;
    if (link_of(stream))
        link_send(link_of(stream),
                  FRAME(CANCEL, cancel, MESSAGE(Cancel, cancel, .job = stream->handle)));
    else
        finish(stream, cause);
    changed(stream);
}

/* Lets go of packages. False if some were never sent, or are answered already. */
static bool release(inspan_stream *stream, uint64_t first, uint64_t end)
{
    while (first < end) {
        struct range *range = ranges_find_by(&stream->into_unanswered, &stream->unanswered, first);
        if (!range || !(range = range_cut(range, first, end - first)))
            return false;
        first = batch_end(&range->batch);
        if (stream->direct.on_outcome && !stream->spec->detached) {
            ranges_insert_by(&stream->into_answered, &stream->answered, range);
        } else {
            stream->answered_bytes += batch_weight(&range->batch);
            range_destroy(range);
        }
    }
    return true;
}

/* Takes the batch over. */
static bool add_outcome(inspan_stream *stream, struct batch batch, enum outcome_kind kind)
{
    struct range *outcome = range_create(batch);
    if (!outcome || stream->spec->detached || !batch_valid(&batch) ||
        !release(stream, batch.first, batch_end(&batch))) {
        range_destroy(outcome);
        return false;
    }
    outcome->kind = kind;
    ranges_insert_by(&stream->into_outcomes, &stream->outcomes, outcome);
    return true;
}

static bool on_results(inspan_stream *stream, const struct incoming *incoming)
{
    const Wire__Results *results = incoming->frame->results;
    struct batch batch;
    if (!incoming_batch(incoming, results->first, results->count, &batch) ||
        !add_outcome(stream, batch, OUTCOME_RESULTS))
        return false;
    stream->done += batch.count;
    return true;
}

static bool on_packages_read(inspan_stream *stream, const struct incoming *incoming)
{
    const Wire__Packages *packages = incoming->frame->packages;
    struct batch batch;
    struct range *range;
    if (!job_is_read(stream->spec) || packages->first < stream->sent ||
        !incoming_batch(incoming, packages->first, packages->count, &batch) ||
        !(range = range_create(batch)))
        return false;
    stream->sent = batch_end(&batch);
    list_add(&stream->unanswered, &range->node);
    return true;
}

static bool on_failure(inspan_stream *stream, const Wire__Failure *failure)
{
    const struct slice encoded = message_pack(&failure->base);
    if (!encoded.blob ||
        !add_outcome(stream, (struct batch){failure->index, 1, encoded}, OUTCOME_FAILURE))
        return false;
    if (stream->failed++ == 0 || failure->index < stream->first_failed) {
        stream->first_failed = failure->index;
        error_set(&stream->first_failure, INSPAN_EFAILED, "package %llu failed on %s: %s",
                  (unsigned long long)failure->index, failure->host, failure->message);
    }
    if (stream->job.on_error == INSPAN_STOP) {
        stream->stop_index = stream->first_failed;
        stream->ended = true;
    }
    return true;
}

static bool on_printed(inspan_stream *stream, const Wire__Printed *printed)
{
    const struct slice encoded = message_pack(&printed->base);
    struct range *text = encoded.blob ? range_create((struct batch){0, 1, encoded}) : NULL;
    if (text)
        list_add(&stream->printed, &text->node);
    return text != NULL;
}

static bool on_stored(inspan_stream *stream, uint64_t count)
{
    if (!stream->spec->detached || count <= stream->processed)
        return true;
    const uint64_t first = stream->processed;
    stream->processed = count;
    return release(stream, first, count);
}

static bool on_frame(inspan_stream *stream, const struct incoming *incoming)
{
    const Wire__Frame *frame = incoming->frame;
    inspan_error error;
    switch (frame->body_case) {
    case WIRE__FRAME__BODY_RESULTS:
        return on_results(stream, incoming);
    case WIRE__FRAME__BODY_FAILURE:
        return on_failure(stream, frame->failure);
    case WIRE__FRAME__BODY_PRINTED:
        return on_printed(stream, frame->printed);
    case WIRE__FRAME__BODY_PACKAGES:
        return on_packages_read(stream, incoming);
    case WIRE__FRAME__BODY_SKIPPED:
        return job_is_read(stream->spec) &&
               add_outcome(stream, (struct batch){frame->skipped->first, frame->skipped->count},
                           OUTCOME_SKIPPED);
    case WIRE__FRAME__BODY_STORED:
        return on_stored(stream, frame->stored->count);
    case WIRE__FRAME__BODY_WINDOW:
        stream->window_packages = MAX(frame->window->packages, 1);
        stream->window_bytes = MAX(frame->window->bytes, 1);
        return true;
    default:
        error_set(&error, code_from_peer(frame->finished->code), "%s", frame->finished->message);
        finish(stream, &error);
        return true;
    }
}

/* The job that a frame is about, or 0 if a broker does not send such frames. */
static uint64_t handle_in(const Wire__Frame *frame)
{
    switch (frame->body_case) {
    case WIRE__FRAME__BODY_RESULTS:
        return frame->results->job;
    case WIRE__FRAME__BODY_FAILURE:
        return frame->failure->job;
    case WIRE__FRAME__BODY_PRINTED:
        return frame->printed->job;
    case WIRE__FRAME__BODY_PACKAGES:
        return frame->packages->job;
    case WIRE__FRAME__BODY_SKIPPED:
        return frame->skipped->job;
    case WIRE__FRAME__BODY_STORED:
        return frame->stored->job;
    case WIRE__FRAME__BODY_WINDOW:
        return frame->window->job;
    case WIRE__FRAME__BODY_FINISHED:
        return frame->finished->job;
    default:
        return 0;
    }
}

bool streams_on_frame(inspan_client *client, const struct incoming *incoming)
{
    const uint64_t handle = handle_in(incoming->frame);
    inspan_stream *stream;
    HASH_FIND(hh, client->streams, &handle, sizeof handle, stream);
    if (!stream || stream->finished)
        return false;
    changed(stream);
    return on_frame(stream, incoming);
}

void streams_send(inspan_client *client)
{
    for (inspan_stream *stream = client->streams; stream; stream = stream->hh.next)
        if (!stream->finished)
            send_job(stream);
}

void streams_fail(inspan_client *client, const inspan_error *error)
{
    for (inspan_stream *stream = client->streams; stream; stream = stream->hh.next)
        finish(stream, error);
}

void streams_abandon(inspan_client *client, const inspan_error *error)
{
    while (client->streams) {
        inspan_stream *stream = client->streams;
        stream_cancel(stream, error);
        finish(stream, error);
        stream->on_change.run(&stream->on_change);
    }
}

bool streams_need_broker(inspan_client *client)
{
    bool needed = false;
    for (inspan_stream *stream = client->streams; stream; stream = stream->hh.next) {
        if (stream->cancelled)
            finish(stream, &stream->error);
        needed |= !stream->finished;
    }
    return needed;
}

void streams_pause(inspan_client *client)
{
    for (inspan_stream *stream = client->streams; stream; stream = stream->hh.next)
        stream->paused = true;
}
