/* Drives a stream from the caller's loop. Callbacks come from a chore, never from inside a call. */
#include "libclient/stream.h"

#include "common/error.h"
#include "libclient/program.h"
#include "libclient/spec.h"

static bool takes_printed(const inspan_stream *stream)
{
    return !stream->paused || !stream->direct.on_outcome || stream->cancelled;
}

static void deliver(inspan_stream *stream)
{
    for (struct range *printed; takes_printed(stream) && (printed = stream_next_printed(stream));) {
        stream_print(stream, printed);
        stream_printed(stream, printed);
    }
    for (struct range *outcome; !stream->paused && (outcome = stream_next_outcome(stream));) {
        uint32_t count;
        inspan_error error;
        const int code =
            stream->direct.on_outcome
                ? stream_deliver_direct(stream, outcome, &count, &error)
                : stream_deliver(&stream->job, outcome, &stream->paused, &count, &error);
        if (code != 0)
            stream_cancel(stream, &error);
        stream_processed(stream, outcome, count);
    }
}

static void on_change(struct chore *chore)
{
    inspan_stream *stream = CONTAINER_OF(chore, inspan_stream, on_change);
    const inspan_stream_options *options = &stream->options;
    deliver(stream);
    if (stream->blocked && (stream->room = stream_room(stream)).packages > 0) {
        stream->blocked = false;
        if (options->on_writable)
            options->on_writable(stream->job.user, stream);
    }
    buffer_send(&stream->packages);
    stream_report(stream);
    if (!stream_is_over(stream))
        return;
    inspan_error error;
    const int code = stream_verdict(stream, &error);
    if (options->on_end)
        options->on_end(stream->job.user, code ? &error : NULL);
    stream_destroy(stream);
}

int inspan_open_sized(size_t job_size, size_t options_size, inspan_client *client,
                      const inspan_job *given_job, const inspan_stream_options *given,
                      inspan_stream **stream, inspan_error *error)
{
    inspan_job job;
    inspan_stream_options options;
    if (!copy_sized(&job, sizeof job, given_job, job_size) ||
        !copy_sized(&options, sizeof options, given, options_size))
        return error_set(error, INSPAN_EINVAL, "the job needs a newer libinspan");
    if (options.detached && !job.name)
        return error_set(error, INSPAN_EINVAL, "a detached job needs a name to be found by");
    Wire__Job *spec;
    int code = spec_create(&job, &spec, error);
    if (code != 0)
        return code;
    spec->detached = options.detached;
    if ((code = stream_create(client, spec, &job, on_change, stream, error)) == 0)
        (*stream)->options = options;
    return code;
}

int direct_open(inspan_client *client, const Wire__Job *given, const struct direct_options *options,
                inspan_stream **stream, inspan_error *error)
{
    const inspan_job job = {.user = options->user,
                            .shared = options->shared,
                            .window = options->window,
                            .unordered = options->unordered && !job_is_read(given),
                            .on_error = (inspan_on_error)given->on_error};
    Wire__Job *spec;
    int code = spec_complete(given, &spec, error);
    if (code == 0 && (code = stream_create(client, spec, &job, on_change, stream, error)) == 0) {
        (*stream)->options = options->stream;
        (*stream)->direct = *options;
    }
    return code;
}

const uint8_t *direct_id(const inspan_stream *stream)
{
    return stream->spec->id.data;
}

static void look_again(inspan_stream *stream)
{
    if (!list_linked(&stream->on_change.node))
        hub_defer(stream->client->hub, &stream->on_change);
}

static int write_package(inspan_stream *stream, const void *data, size_t size)
{
    if (stream->ended)
        return INSPAN_EINVAL;
    if (stream->blocked)
        return INSPAN_EBUSY;
    const int code = inspan_append(&stream->packages, data, size);
    if (code != 0) {
        buffer_discard(&stream->packages);
        return code;
    }
    if (buffer_commit(&stream->packages))
        buffer_send(&stream->packages);
    stream->written_bytes += size + ITEM_OVERHEAD_BYTES;
    struct room *room = &stream->room;
    if (room->packages > 1 && room->bytes > size + ITEM_OVERHEAD_BYTES)
        *room = (struct room){room->packages - 1, room->bytes - size - ITEM_OVERHEAD_BYTES};
    else
        *room = stream_room(stream);
    stream->blocked = room->packages == 0;
    look_again(stream);
    return stream->blocked ? INSPAN_WAIT : 0;
}

/* A batch is carried whole or not at all, and from indices that follow one another. */
static void carry_next(inspan_stream *stream, uint64_t carried)
{
    const uint64_t unsent = buffer_index(&stream->packages) - stream->sent;
    if (carried == (stream->carried ? stream->carried + unsent : 0))
        return;
    buffer_send(&stream->packages);
    stream->carried = carried;
}

int inspan_write(inspan_stream *stream, const void *data, size_t size)
{
    if (UNLIKELY(stream->carried))
        carry_next(stream, 0);
    return write_package(stream, data, size);
}

int direct_carry(inspan_stream *stream, const void *data, size_t size, uint64_t from)
{
    carry_next(stream, from + 1);
    return write_package(stream, data, size);
}

void direct_skip(inspan_stream *stream, uint64_t count)
{
    buffer_send(&stream->packages);
    stream->packages.first += count;
    stream->processed += count;
}

void inspan_end(inspan_stream *stream)
{
    stream_end(stream);
}

void inspan_pause(inspan_stream *stream)
{
    stream->paused = true;
}

void inspan_resume(inspan_stream *stream)
{
    stream->paused = false;
    look_again(stream);
}

void inspan_cancel(inspan_stream *stream)
{
    stream->paused = true;
    stream_cancel(stream, &(inspan_error){INSPAN_ECANCELLED, "the job was cancelled"});
}
