/* What the command line uses of the client beyond its public interface: jobs and queries as the
 * protocol's own messages. Everything that <inspan/async.h> says holds here too. */
#pragma once

#include "proto/frame.h"

#include <inspan/async.h>

/* A client on a socket whose other end is a broker, such as `inspand --offline`. It takes the
 * descriptor over, and does not connect again. */
int direct_adopt(struct uv_loop_s *loop, int fd, inspan_client **client, inspan_error *error);

/* Valid during the call. */
struct outcome {
    uint64_t index;
    inspan_bytes package;
    const Wire__Failure *failure; /* NULL unless it failed */
    bool skipped;                 /* for a reader: it has not finished */
    inspan_bytes result;          /* or what the executor added to a failure; that may be nothing */
};

struct direct_options {
    inspan_stream_options stream; /* its `detached` is not used: the spec says so */
    void (*on_outcome)(void *user, const struct outcome *outcome);
    /* Also the chunks of an attached job's output; a package's all come before its outcome. */
    void (*on_printed)(void *user, const Wire__Printed *printed);
    void *user;
    inspan_bytes shared;
    bool unordered; /* not for readers */
    uint64_t window;
};

/* Copies `spec`, and fills in its id, handle, shared_size and, if they are empty, its directory and
 * environment. Then inspan_write, _end, _pause, _resume and _cancel work; while a stream is paused
 * nothing printed is delivered either. A reader writes nothing, and cancelling it leaves the job
 * alone; it ends with INSPAN_EFAILED if it saw a failure. */
int direct_open(inspan_client *client, const Wire__Job *spec, const struct direct_options *options,
                inspan_stream **stream, inspan_error *error);

/* The id that the job was sent with. A named job that existed already keeps its own. */
const uint8_t *direct_id(const inspan_stream *stream);

/* inspan_write with ACCESS_REPLACE, for a package that keeps the result and output that the old
 * job has at index `from`. */
int direct_carry(inspan_stream *stream, const void *data, size_t size, uint64_t from);

/* For an attached job: the next package gets an index that is `count` higher. */
void direct_skip(inspan_stream *stream, uint64_t count);

/* Either `error` or the others are NULL. There are two attachments. */
typedef void (*direct_query_cb)(void *user, const Wire__Answer *answer,
                                const struct slice *attachments, const inspan_error *error);

/* Copies `query`, and fills in its id. */
int direct_query(inspan_client *client, const Wire__Query *query, direct_query_cb callback,
                 void *user, inspan_error *error);
