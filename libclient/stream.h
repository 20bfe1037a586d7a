/* The inside of a stream. stream.c speaks with the broker; delivery.c hands outcomes to the user's
 * callbacks; async.c and run.c are the two ways of driving them.
 *
 * Every package that was sent is in `unanswered` until its result or failure comes, and that is in
 * `outcomes` until it has been processed. */
#pragma once

#include "libclient/buffer.h"
#include "libclient/client.h"
#include "libclient/direct.h"
#include "proto/range.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* A failure is a range whose one item is the encoded message. */
enum outcome_kind {
    OUTCOME_RESULTS,
    OUTCOME_FAILURE,
    OUTCOME_SKIPPED,
};

/* How many more packages the window has room for, and below what weight they may start. */
struct room {
    uint64_t packages, bytes;
};

struct inspan_stream {
    inspan_client *client;
    uint64_t handle;
    UT_hash_handle hh;
    inspan_job job;
    inspan_stream_options options;
    struct direct_options direct; /* unused unless it has `on_outcome` */
    Wire__Job *spec;
    struct slice shared;
    struct chore on_change; /* runs when there may be something to deliver, or room to write */

    inspan_buffer packages;
    struct list unanswered;
    struct list outcomes;
    struct list printed;  /* each is one encoded message */
    struct list answered; /* for a direct stream: the packages of the outcomes */
    struct signposts into_unanswered, into_outcomes, into_answered;
    uint64_t sent;    /* the index after the last that was sent, or for a reader received */
    uint64_t carried; /* for the packages that are not yet sent: as in the message */
    struct room room; /* what inspan_write has left of it */
    uint64_t window_packages, window_bytes;
    uint64_t written_bytes; /* weights; only the writer touches this one */
    uint64_t answered_bytes, unreported_bytes;
    uint64_t processed;
    uint64_t done, failed; /* of those answered */
    uint64_t progress_at_opening;
    unsigned fruitless_openings;
    uint64_t stop_index; /* with INSPAN_STOP, the lowest that failed */
    uint64_t first_failed;
    inspan_error first_failure;

    bool ended;    /* no more packages */
    bool finished; /* the broker has no more to say */
    bool cancelled, paused, blocked;
    inspan_error error; /* why it was cancelled, or ended early */
};

/* Takes the spec over, also on failure. Of `job` it uses the callbacks, the shared data and what
 * concerns delivery. */
int stream_create(inspan_client *client, Wire__Job *spec, const inspan_job *job,
                  void (*on_change)(struct chore *), inspan_stream **stream, inspan_error *error);
void stream_destroy(inspan_stream *stream);

struct room stream_room(const inspan_stream *stream);

void stream_end(inspan_stream *stream);

/* The first cause is kept. */
void stream_cancel(inspan_stream *stream, const inspan_error *cause);

/* ---- delivery.c ---- */

/* The lowest index that has not been processed. */
uint64_t stream_floor(const inspan_stream *stream);

/* As stream_deliver, for a direct stream. */
int stream_deliver_direct(inspan_stream *stream, const struct range *outcome, uint32_t *count,
                          inspan_error *error);

/* Removes and returns the next outcome whose turn has come, or NULL. */
struct range *stream_next_outcome(inspan_stream *stream);

/* Calls the user, until `*stop` is set or a callback fails, and says how many items that took.
 * Touches nothing that the loop does. */
int stream_deliver(const inspan_job *job, const struct range *outcome, const bool *stop,
                   uint32_t *count, inspan_error *error);

/* Takes the outcome back, of which `count` items were processed. */
void stream_processed(inspan_stream *stream, struct range *outcome, uint32_t count);

/* The same three steps for what workers printed. */
struct range *stream_next_printed(inspan_stream *stream);
void stream_print(const inspan_stream *stream, const struct range *printed);
void stream_printed(inspan_stream *stream, struct range *printed);

/* Gives credit, and says which index the client waits for. */
void stream_send_consumed(const inspan_stream *stream, uint64_t bytes);

/* Tells the broker what has been processed, if it may be waiting for that. */
void stream_report(inspan_stream *stream);

/* Whether there is something to deliver, or the job has finished. */
bool stream_has_news(const inspan_stream *stream);

/* Whether all is delivered. */
bool stream_is_over(const inspan_stream *stream);
int stream_verdict(const inspan_stream *stream, inspan_error *error);
