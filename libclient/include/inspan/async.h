/* The asynchronous interface, on the caller's libuv loop.
 *
 * Use a client and its streams from the loop's thread only. A call fails at once or calls back
 * exactly once, and never calls back before it has returned. Nothing here raises SIGPIPE. */
#ifndef INSPAN_ASYNC_H
#define INSPAN_ASYNC_H

#include <inspan.h>

#ifdef __cplusplus
extern "C" {
#endif

struct uv_loop_s;

/* A connection to a cluster. It carries any number of jobs, and connects again by itself when the
 * broker is restarted. */
typedef struct inspan_client inspan_client;

/* One job, from the client's side. */
typedef struct inspan_stream inspan_stream;

typedef struct inspan_client_options {
    const char *dir; /* the cluster directory */
    bool start;      /* start a cluster if none is up; it ends when it is no longer used */
    /* Optional. Called once: `error` is NULL when the broker has answered. Jobs and queries need
     * not wait for it; if there is no cluster they end with the same error. */
    void (*on_connect)(void *user, const inspan_error *error);
    void *user;
} inspan_client_options;

/* inspan_connect(loop, &options, &client, &error). The client keeps the loop alive until closed. */
#define inspan_connect(...) inspan_connect_sized(sizeof(inspan_client_options), __VA_ARGS__)
INSPAN_API int inspan_connect_sized(size_t size, struct uv_loop_s *loop,
                                    const inspan_client_options *options, inspan_client **client,
                                    inspan_error *error);

/* Ends the client's open jobs and queries with INSPAN_ECANCELLED and frees it, as the loop runs.
 * A named job goes on in the cluster. */
INSPAN_API void inspan_close(inspan_client *client);

typedef struct inspan_stream_options {
    /* There is room again, after inspan_write returned INSPAN_WAIT. */
    void (*on_writable)(void *user, inspan_stream *stream);
    /* The last callback; the stream is freed when it returns. `error` is NULL on success. */
    void (*on_end)(void *user, const inspan_error *error);
    /* For a named job: only submit it. No result is delivered, and `on_end` comes as soon as all
     * packages are stored. */
    bool detached;
} inspan_stream_options;

/* inspan_open(client, &job, &options, &stream, &error). Results go to the job's `process` and
 * `failed`; its `build`, `dir` and `progress` are not used. All callbacks get the job's `user`.
 * Everything is copied. */
#define inspan_open(...)                                                                           \
    inspan_open_sized(sizeof(inspan_job), sizeof(inspan_stream_options), __VA_ARGS__)
INSPAN_API int inspan_open_sized(size_t job_size, size_t options_size, inspan_client *client,
                                 const inspan_job *job, const inspan_stream_options *options,
                                 inspan_stream **stream, inspan_error *error);

/* The package was taken, and the window is now full: wait for `on_writable`. */
#define INSPAN_WAIT 2

/* Adds the next package; it leaves before the loop next sleeps. Returns 0 or INSPAN_WAIT. A
 * negative code means that it was not taken: INSPAN_ELIMIT, INSPAN_ENOMEM, INSPAN_EBUSY if the
 * window is full, or INSPAN_EINVAL after inspan_end or inspan_cancel. */
INSPAN_API int inspan_write(inspan_stream *stream, const void *data, size_t size);

/* There are no more packages. */
INSPAN_API void inspan_end(inspan_stream *stream);

/* Stops and restarts the delivery of results. A paused job stalls, and holds up no other. */
INSPAN_API void inspan_pause(inspan_stream *stream);
INSPAN_API void inspan_resume(inspan_stream *stream);

/* No more results are delivered. `on_end` comes when nothing of the job is running any more. */
INSPAN_API void inspan_cancel(inspan_stream *stream);

/* `json` is NULL if `error` is not. */
typedef void (*inspan_query_cb)(void *user, const char *json, const inspan_error *error);

/* Asks the broker. `request` is "status": the answer is what `inspan status --json` prints. */
INSPAN_API int inspan_query(inspan_client *client, const char *request, inspan_query_cb callback,
                            void *user, inspan_error *error);

#ifdef __cplusplus
}
#endif

#endif
