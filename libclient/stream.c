#include "libclient/stream.h"

#include "common/error.h"
#include "libclient/program.h"
#include "libclient/spec.h"

#include <stdlib.h>

static void changed(inspan_stream *stream)
{
    hub_defer(stream->client->hub, &stream->on_change);
}

static struct link *link_of(const inspan_stream *stream)
{
    return stream->finished ? NULL : client_link(stream->client);
}

static void send_packages(inspan_stream *stream, const struct batch *batch)
{
    Wire__Packages *packages = MESSAGE(Packages, packages, .job = stream->handle,
                                       .first = batch->first, .count = batch->count);
    if (link_of(stream) && batch->first < stream->stop_index)
        link_send_batch(link_of(stream), FRAME(PACKAGES, packages, packages), batch);
}

static void send_end(inspan_stream *stream)
{
    const uint64_t count = stream->packages.first + stream->packages.flushed;
    if (link_of(stream))
        link_send(link_of(stream),
                  FRAME(END, end, MESSAGE(End, end, .job = stream->handle, .count = count)));
}

static void on_packages(void *user, struct batch batch)
{
    inspan_stream *stream = user;
    struct range *range = range_create(batch);
    if (!range) {
        stream_cancel(stream, &(inspan_error){INSPAN_ENOMEM, "out of memory"});
        return;
    }
    list_add(&stream->unanswered, &range->node);
    if (!stream->cancelled)
        send_packages(stream, &range->batch);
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
    stream->spec->done = stream->done;
    stream->spec->failed = stream->failed;
    link_send_slice(link_of(stream), FRAME(JOB, job, stream->spec), &stream->shared);
    stream->spec->reopened = true;
    LIST_EACH (struct range, range, &stream->unanswered, node)
        send_packages(stream, &range->batch);
    if (stream->ended)
        send_end(stream);
    stream->unreported_bytes = 0;
}

static int prepare(inspan_stream *stream, bool detached, inspan_error *error)
{
    const inspan_job *job = &stream->job;
    if (detached && !job->name)
        return error_set(error, INSPAN_EINVAL, "a detached job needs a name to be found by");
    const int code = spec_create(job, &stream->spec, error);
    if (code != 0)
        return code;
    stream->spec->handle = stream->handle;
    stream->spec->detached = detached;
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

int stream_create(inspan_client *client, const inspan_job *job, size_t job_size, bool detached,
                  void (*on_change)(struct chore *), inspan_stream **created, inspan_error *error)
{
    if (client->closing || !job)
        return error_set(error, INSPAN_EINVAL, "a stream needs an open client and a job");
    inspan_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return error_no_memory(error);
    stream->client = client;
    stream->handle = ++client->last_handle;
    stream->on_change.run = on_change;
    stream->window_packages = FIRST_WINDOW_PACKAGES;
    stream->window_bytes = FIRST_WINDOW_BYTES;
    stream->stop_index = UINT64_MAX;
    list_init(&stream->unanswered);
    list_init(&stream->outcomes);
    list_init(&stream->printed);
    const int code = copy_sized(&stream->job, sizeof stream->job, job, job_size)
                         ? prepare(stream, detached, error)
                         : error_set(error, INSPAN_EINVAL, "the job needs a newer libinspan");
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
    buffer_fini(&stream->packages);
    slice_release(&stream->shared);
    message_free(stream->spec);
    free(stream);
}

struct room stream_room(const inspan_stream *stream)
{
    const uint64_t window =
        MIN(stream->window_packages, stream->job.window ? stream->job.window : UINT64_MAX);
    const uint64_t packages = buffer_index(&stream->packages) - stream->processed;
    const uint64_t bytes = stream->written_bytes - stream->answered_bytes;
    if (stream->ended || packages >= window || bytes >= stream->window_bytes)
        return (struct room){0};
    return (struct room){window - packages, stream->window_bytes - bytes};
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
        struct range *range = ranges_find(&stream->unanswered, first);
        if (!range || !(range = range_cut(range, first, end - first)))
            return false;
        first = batch_end(&range->batch);
        stream->answered_bytes += batch_weight(&range->batch);
        range_destroy(range);
    }
    return true;
}

static bool on_results(inspan_stream *stream, const struct incoming *incoming)
{
    const Wire__Results *results = incoming->frame->results;
    struct batch batch;
    struct range *outcome;
    if (!incoming_batch(incoming, results->first, results->count, &batch) ||
        !(outcome = range_create(batch)))
        return false;
    if (!release(stream, batch.first, batch_end(&batch))) {
        range_destroy(outcome);
        return false;
    }
    ranges_insert(&stream->outcomes, outcome);
    stream->done += batch.count;
    return true;
}

static struct range *encode(uint64_t index, const ProtobufCMessage *message)
{
    const struct slice bytes = message_pack(message);
    return bytes.blob ? range_create((struct batch){index, 1, bytes}) : NULL;
}

static bool on_failure(inspan_stream *stream, const Wire__Failure *failure)
{
    struct range *outcome;
    if (failure->index == UINT64_MAX || !release(stream, failure->index, failure->index + 1) ||
        !(outcome = encode(failure->index, &failure->base)))
        return false;
    outcome->history.attempts = MAX(failure->attempts, 1);
    ranges_insert(&stream->outcomes, outcome);
    const bool lowest = failure->index < stream->stop_index && stream->job.on_error == INSPAN_STOP;
    if (stream->failed++ == 0 || lowest)
        error_set(&stream->first_failure, INSPAN_EFAILED, "package %llu failed on %s: %s",
                  (unsigned long long)failure->index, failure->host, failure->message);
    if (lowest) {
        stream->stop_index = failure->index;
        stream->ended = true;
    }
    return true;
}

static bool on_printed(inspan_stream *stream, const Wire__Printed *printed)
{
    struct range *text = encode(0, &printed->base);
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
    case WIRE__FRAME__BODY_STORED:
        return on_stored(stream, frame->stored->count);
    case WIRE__FRAME__BODY_WINDOW:
        stream->window_packages = MAX(frame->window->packages, 1);
        stream->window_bytes = MAX(frame->window->bytes, 1);
        return true;
    default:
        error_set(&error, frame->finished->code, "%s", frame->finished->message);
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
