/* Drives a stream from the caller's loop. Callbacks come from a chore, never from inside a call. */
#include "libclient/stream.h"

#include "common/error.h"
#include "libclient/program.h"

static void deliver(inspan_stream *stream)
{
    for (struct range *printed; (printed = stream_next_printed(stream));) {
        stream_print(&stream->job, printed);
        stream_printed(stream, printed);
    }
    for (struct range *outcome; !stream->paused && (outcome = stream_next_outcome(stream));) {
        uint32_t count;
        inspan_error error;
        if (stream_deliver(&stream->job, outcome, &stream->paused, &count, &error) != 0)
            stream_cancel(stream, &error);
        stream_processed(stream, outcome, count);
    }
}

static void on_change(struct chore *chore)
{
    inspan_stream *stream = CONTAINER_OF(chore, inspan_stream, on_change);
    const inspan_stream_options *options = &stream->options;
    deliver(stream);
    if (stream->blocked && stream_room(stream).packages > 0) {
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
                      const inspan_job *job, const inspan_stream_options *given,
                      inspan_stream **stream, inspan_error *error)
{
    inspan_stream_options options;
    if (!copy_sized(&options, sizeof options, given, options_size))
        return error_set(error, INSPAN_EINVAL, "the options need a newer libinspan");
    const int code =
        stream_create(client, job, job_size, options.detached, on_change, stream, error);
    if (code == 0)
        (*stream)->options = options;
    return code;
}

static void look_again(inspan_stream *stream)
{
    if (!list_linked(&stream->on_change.node))
        hub_defer(stream->client->hub, &stream->on_change);
}

int inspan_write(inspan_stream *stream, const void *data, size_t size)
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
    stream->blocked = stream_room(stream).packages == 0;
    look_again(stream);
    return stream->blocked ? INSPAN_WAIT : 0;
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
