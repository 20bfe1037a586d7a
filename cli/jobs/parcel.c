#include "cli/jobs/parcel.h"

#include "common/alloc.h"
#include "common/error.h"

#include <inttypes.h>

static int unreadable(uint64_t index, inspan_error *error)
{
    return error_set(error, INSPAN_EDAMAGED, "what came of package %" PRIu64 " cannot be read",
                     index);
}

static void drop_chunks(struct parcel *parcel, struct spool *spool)
{
    while (parcel->chunk_count > 0)
        spool_drop(spool, &parcel->chunks[--parcel->chunk_count].data);
}

static int stash(struct parcel *parcel, struct spool *spool, const Command__Chunk *chunk,
                 inspan_error *error)
{
    if (parcel->chunk_count == parcel->chunk_capacity) {
        parcel->chunk_capacity = 2 * parcel->chunk_capacity + 1;
        parcel->chunks =
            must(reallocarray(parcel->chunks, parcel->chunk_capacity, sizeof *parcel->chunks));
    }
    struct stashed_chunk *stashed = &parcel->chunks[parcel->chunk_count++];
    stashed->stream = chunk->stream;
    return spool_put(spool, (struct bytes){chunk->data.data, chunk->data.len}, &stashed->data,
                     error);
}

int parcel_add_chunk(struct parcel *parcel, struct spool *spool, const Wire__Printed *printed,
                     inspan_error *error)
{
    if (parcel->finished)
        return 0;
    Command__Chunk *chunk = chunk_unpack((struct bytes){printed->text.data, printed->text.len});
    if (!chunk)
        return unreadable(parcel->index, error);
    if (printed->chunk == 1) {
        drop_chunks(parcel, spool);
        parcel->token = chunk->token;
    }
    const bool follows = chunk->token == parcel->token && printed->chunk == parcel->chunk_count + 1;
    const int code = follows ? stash(parcel, spool, chunk, error) : 0;
    message_free(chunk);
    return code;
}

int parcel_finish(struct parcel *parcel, struct spool *spool, const struct outcome *outcome,
                  inspan_error *error)
{
    parcel->skipped = outcome->skipped;
    int code = spool_put(spool, BYTES(outcome->package), &parcel->package, error);
    if (!code)
        code = spool_put(spool, BYTES(outcome->result), &parcel->result, error);
    if (!code && outcome->failure) {
        Wire__Failure failure = *outcome->failure;
        failure.job = 1;                           /* so that it is never empty */
        failure.detail = (ProtobufCBinaryData){0}; /* that is the result */
        struct slice packed = message_pack(&failure.base);
        must(packed.blob);
        code = spool_put(spool, BYTES(packed), &parcel->failure, error);
        slice_release(&packed);
    }
    parcel->finished = !code;
    return code;
}

static void report_clear(struct report *report)
{
    message_free(report->failure);
    message_free(report->result);
    report->failure = NULL;
    report->result = NULL;
}

static Command__Result *plain_result(const struct string *bytes)
{
    Command__Result result = COMMAND__RESULT__INIT;
    result.out = (ProtobufCBinaryData){bytes->size, (uint8_t *)bytes->data};
    return message_copy(&result.base);
}

int parcel_report(const struct parcel *parcel, const struct spool *spool, bool commands,
                  struct report *report, inspan_error *error)
{
    struct string *scratch = &report->scratch;
    report_clear(report);
    report->index = parcel->index;
    report->unfinished = parcel->skipped;
    if (spool_get(spool, &parcel->package, &report->package, error) ||
        spool_get(spool, &parcel->failure, scratch, error))
        return INSPAN_ESYSTEM;
    if (scratch->size)
        report->failure = must(wire__failure__unpack(NULL, scratch->size, (void *)scratch->data));
    if (spool_get(spool, &parcel->result, scratch, error))
        return INSPAN_ESYSTEM;
    report->result = commands ? result_unpack(BYTES(*scratch)) : plain_result(scratch);
    return report->result ? 0 : unreadable(parcel->index, error);
}

void report_fini(struct report *report)
{
    report_clear(report);
    string_fini(&report->package);
    string_fini(&report->scratch);
}

void parcel_destroy(struct parcel *parcel, struct spool *spool)
{
    if (!parcel)
        return;
    drop_chunks(parcel, spool);
    spool_drop(spool, &parcel->package);
    spool_drop(spool, &parcel->failure);
    spool_drop(spool, &parcel->result);
    free(parcel->chunks);
    free(parcel);
}
