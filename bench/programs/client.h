/* What the programs that use inspan share. */
#pragma once

#include "bench.h"

#include <inspan/async.h>

#include <uv.h>

static inline int echo(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    return inspan_append(result, package.data, package.size);
}

static inline int build_package(inspan_buffer *package, size_t size, uint64_t index)
{
    void *bytes = inspan_reserve(package, size);
    if (!bytes)
        return INSPAN_ENOMEM;
    package_fill(bytes, size, index);
    return 0;
}

/* Counts a result in `done`, which is therefore the index that is due. */
static inline void check_result(inspan_bytes result, size_t size, uint64_t index, uint64_t *done)
{
    if (index != (*done)++ || result.size != size)
        die("a result is out of order, or of the wrong size");
    package_check(result.data, size, index);
}

static inline void run_job(inspan_job job)
{
    job.progress = INSPAN_PROGRESS_OFF;
    inspan_error error;
    if (inspan_run(&job, &error) != 0)
        die(error.message);
}

/* The first member of the `user` of a job on the asynchronous interface. */
struct async_job {
    inspan_client *client;
    inspan_stream *stream;
};

static inline int write_small(inspan_stream *stream, uint64_t index)
{
    char package[SMALL_BYTES];
    package_fill(package, sizeof package, index);
    const int status = inspan_write(stream, package, sizeof package);
    if (status < 0)
        die("a package was refused");
    return status;
}

static inline void on_async_end(void *user, const inspan_error *error)
{
    if (error)
        die(error->message);
    inspan_close(((struct async_job *)user)->client);
}

/* Opens the job, calls `start` to write its first packages, and runs it to its end. */
static inline void run_async_job(inspan_job job, inspan_stream_options options,
                                 void (*start)(void *user, inspan_stream *stream))
{
    struct async_job *async = job.user;
    options.on_end = on_async_end;
    inspan_error error;
    if (inspan_connect(uv_default_loop(), &(inspan_client_options){0}, &async->client, &error) ||
        inspan_open(async->client, &job, &options, &async->stream, &error))
        die(error.message);
    start(async, async->stream);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
