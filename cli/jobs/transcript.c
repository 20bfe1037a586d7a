#include "cli/jobs/transcript.h"

#include "cli/jobs/contact.h"
#include "common/error.h"

#include <endian.h>
#include <inttypes.h>
#include <unistd.h>

static int descriptor_of(Command__Chunk__Stream stream)
{
    return stream == COMMAND__CHUNK__STREAM__ERR ? STDERR_FILENO : STDOUT_FILENO;
}

int transcript_hold(struct transcript *transcript, inspan_error *error)
{
    struct session *session = transcript->flow->session;
    const int code =
        transcript->held
            ? 0
            : contact_insist(session, ABOUT_JOB(session, "hold", transcript->reference), NULL,
                             error);
    transcript->held = !code;
    return code;
}

void transcript_fini(struct transcript *transcript)
{
    if (transcript->held)
        contact_tidy(transcript->flow->session, "release", transcript->reference);
    string_fini(&transcript->scratch);
    transcript->held = false;
}

/* Moves the bookmark past the next chunk, if that is of its attempt. Without one it takes any. */
static bool advance(struct bookmark *bookmark, uint64_t token)
{
    if (bookmark->token && bookmark->token != token)
        return false;
    bookmark->token = token;
    bookmark->chunks++;
    return true;
}

static void read_answer(const struct string *rows, struct bookmark *bookmark, uint32_t last,
                        struct listener listener)
{
    uint32_t length;
    bool fits = true;
    for (size_t at = 0; fits && bookmark->chunks < last && rows->size - at >= sizeof length;
         at += length) {
        memcpy(&length, rows->data + at, sizeof length);
        at += sizeof length;
        length = (uint32_t)MIN(le32toh(length), rows->size - at);
        Command__Chunk *chunk = chunk_unpack((struct bytes){rows->data + at, length});
        if ((fits = chunk && advance(bookmark, chunk->token)) && listener.on_output)
            listener.on_output(listener.user, descriptor_of(chunk->stream), bookmark->chunks,
                               (struct bytes){chunk->data.data, chunk->data.len});
        message_free(chunk);
    }
}

static int read_stored(struct transcript *transcript, struct bookmark *bookmark, uint32_t last,
                       struct listener listener, inspan_error *error)
{
    struct session *session = transcript->flow->session;
    const Wire__Query *query = ABOUT_JOB(session, "output", transcript->reference,
                                         .index = bookmark->index, .chunk = bookmark->chunks + 1);
    struct answer answer;
    int code = transcript_hold(transcript, error);
    if (code || (code = contact_insist(session, query, &answer, error)))
        return code;
    read_answer(&answer.attachments[0], bookmark, last, listener);
    answer_fini(&answer);
    return 0;
}

static int read_spooled(struct transcript *transcript, struct bookmark *bookmark, uint32_t last,
                        struct listener listener, inspan_error *error)
{
    struct flow *flow = transcript->flow;
    const struct parcel *parcel = flow_parcel(flow, bookmark->index);
    int code = 0;
    while (!code && parcel && bookmark->chunks < MIN(last, parcel->chunk_count) &&
           advance(bookmark, parcel->token)) {
        const struct stashed_chunk *chunk = &parcel->chunks[bookmark->chunks - 1];
        flow_pause(flow);
        if ((code = spool_get(&flow->spool, &chunk->data, &transcript->scratch, error)))
            break;
        listener.on_output(listener.user, descriptor_of(chunk->stream), bookmark->chunks,
                           BYTES(transcript->scratch));
        code = session_check(flow->session, error);
    }
    return code;
}

/* Reads some of the chunks up to `last`; none only if the next is not there. */
static int read_on(struct transcript *transcript, struct bookmark *bookmark, uint32_t last,
                   struct listener listener, inspan_error *error)
{
    return (transcript->reference ? read_stored : read_spooled)(transcript, bookmark, last,
                                                                listener, error);
}

int transcript_replay(struct transcript *transcript, const struct report *report, uint32_t from,
                      struct listener listener, inspan_error *error)
{
    const Command__Result *result = report->result;
    struct bookmark bookmark = {report->index, result->token, from - 1};
    while (bookmark.chunks < result->chunks) {
        const uint32_t before = bookmark.chunks;
        const int code = read_on(transcript, &bookmark, result->chunks, listener, error);
        if (code)
            return code;
        if (bookmark.chunks == before)
            return error_set(error, INSPAN_EDAMAGED,
                             "part of the output of package %" PRIu64 " is missing%s",
                             report->index, report->failure ? "; it may be running again" : "");
    }
    if (result->out.len)
        listener.on_output(listener.user, STDOUT_FILENO, result->chunks + 1,
                           (struct bytes){result->out.data, result->out.len});
    if (result->err.len)
        listener.on_output(listener.user, STDERR_FILENO, result->chunks + 1,
                           (struct bytes){result->err.data, result->err.len});
    return 0;
}

bool transcript_was_restarted(struct transcript *transcript, const struct bookmark *bookmark)
{
    if (bookmark->chunks == 0)
        return false;
    if (!transcript->reference) {
        const struct parcel *parcel = flow_parcel(transcript->flow, bookmark->index);
        return parcel && parcel->token != bookmark->token;
    }
    struct bookmark again = {bookmark->index, bookmark->token, bookmark->chunks - 1};
    return !read_stored(transcript, &again, bookmark->chunks, (struct listener){0}, NULL) &&
           again.chunks < bookmark->chunks;
}

bool transcript_follow(struct transcript *transcript, struct bookmark *bookmark, bool once,
                       struct listener listener)
{
    const uint32_t before = bookmark->chunks;
    read_on(transcript, bookmark, UINT32_MAX, listener, NULL);
    struct parcel *parcel = once ? flow_parcel(transcript->flow, bookmark->index) : NULL;
    for (uint32_t number = MAX(before, 1); parcel && number < bookmark->chunks; number++)
        spool_drop(&transcript->flow->spool, &parcel->chunks[number - 1].data);
    return bookmark->chunks > before;
}
