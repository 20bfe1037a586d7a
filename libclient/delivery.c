/* Hands results, failures and printed text to the user's callbacks, and gives the broker credit for
 * them. Order is restored here, so the broker never holds a result back. */
#include "libclient/stream.h"

#include "common/error.h"
#include "common/text.h"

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
    if (outcome->history.attempts)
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

void stream_processed(inspan_stream *stream, struct range *outcome, uint32_t count)
{
    struct batch processed = batch_take(&outcome->batch, count);
    stream->processed += count;
    stream->unreported_bytes +=
        outcome->history.attempts ? FAILURE_WEIGHT : batch_weight(&processed);
    batch_release(&processed);
    if (outcome->batch.count > 0)
        ranges_insert(&stream->outcomes, outcome);
    else
        range_destroy(outcome);
}

void stream_report(inspan_stream *stream)
{
    struct link *link = client_link(stream->client);
    if (!link || stream->finished || stream->unreported_bytes == 0 ||
        (stream->unreported_bytes < REPORT_BYTES && list_empty(&stream->outcomes)))
        return;
    const uint64_t sent = stream->packages.first + stream->packages.flushed;
    const uint64_t floor = MIN(first_in(&stream->unanswered), first_in(&stream->outcomes));
    link_send(link, FRAME(CONSUMED, consumed,
                          MESSAGE(Consumed, consumed, .job = stream->handle,
                                  .bytes = stream->unreported_bytes, .floor = MIN(floor, sent))));
    stream->unreported_bytes = 0;
}

struct range *stream_next_printed(inspan_stream *stream)
{
    return list_empty(&stream->printed) ? NULL : range_take(RANGES_FRONT(&stream->printed), 1);
}

void stream_print(const inspan_job *job, const struct range *printed)
{
    const struct slice *encoded = &printed->batch.data;
    Wire__Printed *message = wire__printed__unpack(NULL, encoded->size, encoded->data);
    if (message && job->printed)
        job->printed(job->user, message->host,
                     (inspan_bytes){message->text.data, message->text.len});
    else if (message)
        fwrite(message->text.data, 1, message->text.len, stderr);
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
