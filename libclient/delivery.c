/* Hands results, failures and printed text to the user's callbacks, and gives the broker credit for
 * them. Order is restored here, so the broker never holds a result back. */
#include "libclient/stream.h"

#include "common/error.h"
#include "common/text.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

/* Less than this cannot hold a broker up, so it is not worth a message of its own. */
#define REPORT_BYTES (64 * KIB)

static uint64_t first_in(const struct list *ranges)
{
    return list_empty(ranges) ? UINT64_MAX : RANGES_FRONT(ranges)->batch.first;
}

/* A job that ended early has gaps. Only one that stopped at a failure delivers past them. */
static bool has_outcome(const inspan_stream *stream)
{
    if (list_empty(&stream->outcomes) || stream->cancelled)
        return false;
    return stream->job.unordered || first_in(&stream->outcomes) < first_in(&stream->unanswered) ||
           (stream->finished && first_in(&stream->unanswered) > stream->stop_index);
}

struct range *stream_next_outcome(inspan_stream *stream)
{
    return has_outcome(stream) ? range_take(RANGES_FRONT(&stream->outcomes), UINT32_MAX) : NULL;
}

static int refused(const char *callback, int returned, uint64_t index, inspan_error *error)
{
    return error_set(error, INSPAN_ECALLBACK, "`%s` returned %d for package %llu", callback,
                     returned, (unsigned long long)index);
}

static int deliver_failure(const inspan_job *job, const struct batch *encoded, inspan_error *error)
{
    if (!job->failed)
        return 0;
    Wire__Failure *failure = wire__failure__unpack(NULL, encoded->data.size, encoded->data.data);
    if (!failure)
        return error_no_memory(error);
    const int returned =
        job->failed(job->user, failure->index,
                    &(inspan_failure){failure->index, (inspan_cause)failure->cause,
                                      failure->attempts, failure->host, failure->message});
    message_free(failure);
    return returned ? refused("failed", returned, encoded->first, error) : 0;
}

int stream_deliver(const inspan_job *job, const struct range *outcome, const bool *stop,
                   uint32_t *count, inspan_error *error)
{
    const struct batch batch = outcome->batch;
    *count = batch.count;
    if (outcome->kind == OUTCOME_FAILURE)
        return deliver_failure(job, &batch, error);
    if (!job->process)
        return 0;
    struct batch_reader reader = batch_read(&batch);
    for (uint64_t index = batch.first; index < batch_end(&batch) && !*stop; index++) {
        inspan_bytes result;
        result.data = batch_next(&reader, &result.size);
        const int returned = job->process(job->user, index, result);
        if (UNLIKELY(returned))
            return refused("process", returned, index, error);
    }
    *count = reader.position;
    return 0;
}

static inspan_bytes bytes_of(ProtobufCBinaryData data)
{
    return (inspan_bytes){data.len ? (const void *)data.data : "", data.len};
}

int stream_deliver_direct(inspan_stream *stream, const struct range *range, uint32_t *count,
                          inspan_error *error)
{
    const struct batch *batch = &range->batch;
    struct range *packages =
        ranges_find_by(&stream->into_answered, &stream->answered, batch->first);
    Wire__Failure *failure = NULL;
    *count = batch->count;
    if (!(packages = range_cut(packages, batch->first, batch->count)) ||
        (range->kind == OUTCOME_FAILURE &&
         !(failure = wire__failure__unpack(NULL, batch->data.size, batch->data.data)))) {
        range_destroy(packages);
        return error_no_memory(error);
    }
    struct batch_reader inputs = batch_read(&packages->batch), results = batch_read(batch);
    while (inputs.position < packages->batch.count && !stream->paused) {
        struct outcome outcome = {batch->first + inputs.position, .failure = failure,
                                  .skipped = range->kind == OUTCOME_SKIPPED};
        outcome.package.data = batch_next(&inputs, &outcome.package.size);
        outcome.result.data = batch_next(&results, &outcome.result.size);
        if (failure)
            outcome.result = bytes_of(failure->detail);
        stream->direct.on_outcome(stream->job.user, &outcome);
    }
    message_free(failure);
    *count = inputs.position;
    struct batch delivered = batch_take(&packages->batch, *count);
    stream->answered_bytes += batch_weight(&delivered);
    batch_release(&delivered);
    if (packages->batch.count > 0)
        ranges_insert_by(&stream->into_answered, &stream->answered, packages);
    else
        range_destroy(packages);
    return 0;
}

void stream_processed(inspan_stream *stream, struct range *outcome, uint32_t count)
{
    struct batch processed = batch_take(&outcome->batch, count);
    stream->processed += count;
    stream->unreported_bytes +=
        batch_weight(&processed) + (outcome->kind == OUTCOME_FAILURE ? FAILURE_WEIGHT : 0);
    batch_release(&processed);
    if (outcome->batch.count > 0)
        ranges_insert_by(&stream->into_outcomes, &stream->outcomes, outcome);
    else
        range_destroy(outcome);
}

uint64_t stream_floor(const inspan_stream *stream)
{
    const uint64_t held = MIN(first_in(&stream->unanswered), first_in(&stream->outcomes));
    return MIN(held, stream->sent);
}

void stream_send_consumed(const inspan_stream *stream, uint64_t bytes)
{
    link_send(stream->client->link, FRAME(CONSUMED, consumed,
                                          MESSAGE(Consumed, consumed, .job = stream->handle,
                                                  .bytes = bytes, .floor = stream_floor(stream))));
}

void stream_report(inspan_stream *stream)
{
    struct link *link = client_link(stream->client);
    const bool awaited = stream->unreported_bytes >= REPORT_BYTES ||
                         !list_empty(&stream->outcomes) || job_is_read(stream->spec);
    if (!link || stream->finished || stream->unreported_bytes == 0 || !awaited)
        return;
    stream_send_consumed(stream, stream->unreported_bytes);
    stream->unreported_bytes = 0;
}

struct range *stream_next_printed(inspan_stream *stream)
{
    return list_empty(&stream->printed) ? NULL : range_take(RANGES_FRONT(&stream->printed), 1);
}

/* A closed standard error must not end the program with SIGPIPE. */
static void write_to_stderr(ProtobufCBinaryData text)
{
    sigset_t pipe, before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    if (fwrite(text.data, 1, text.len, stderr) < text.len && errno == EPIPE)
        sigtimedwait(&pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void stream_print(const inspan_stream *stream, const struct range *printed)
{
    const struct slice *encoded = &printed->batch.data;
    Wire__Printed *message = wire__printed__unpack(NULL, encoded->size, encoded->data);
    if (!message)
        return;
    if (stream->direct.on_printed)
        stream->direct.on_printed(stream->job.user, message);
    else if (stream->job.printed)
        stream->job.printed(stream->job.user, message->host, bytes_of(message->text));
    else if (message->text.len)
        write_to_stderr(message->text);
    message_free(message);
}

void stream_printed(inspan_stream *stream, struct range *printed)
{
    Wire__PrintCredit *credit = MESSAGE(PrintCredit, print_credit, .job = stream->handle,
                                        .bytes = printed->batch.data.size);
    if (client_link(stream->client) && !stream->finished)
        link_send(stream->client->link, FRAME(PRINT_CREDIT, print_credit, credit));
    range_destroy(printed);
}

bool stream_has_news(const inspan_stream *stream)
{
    return stream->finished || has_outcome(stream) || !list_empty(&stream->printed);
}

bool stream_is_over(const inspan_stream *stream)
{
    return stream->finished && !has_outcome(stream) && list_empty(&stream->printed);
}

int stream_verdict(const inspan_stream *stream, inspan_error *error)
{
    inspan_error verdict = stream->error;
    const bool stopped = stream->stop_index != UINT64_MAX;
    if (verdict.code == 0 && !stopped && !list_empty(&stream->unanswered))
        error_set(&verdict, INSPAN_EPROTOCOL, "the broker left package %llu unanswered",
                  (unsigned long long)first_in(&stream->unanswered));
    if (verdict.code == 0 && stream->failed > 0 && stream->job.on_error != INSPAN_IGNORE) {
        verdict = stream->first_failure;
        if (stream->failed > 1)
            error_set(&verdict, INSPAN_EFAILED, "%llu packages failed; %s",
                      (unsigned long long)stream->failed, verdict.message);
    }
    if (error) {
        error->code = verdict.code;
        text_printable(error->message, sizeof error->message, verdict.message);
    }
    return verdict.code;
}
