/* A client whose loop runs on a private thread. That thread never takes the GIL, so a busy
 * interpreter does not look like a dead client.
 *
 * `lock` guards everything of libinspan. It may be taken with the GIL held; whoever holds it must
 * neither wait for the GIL nor make or free a Python object. */
#pragma once

#include <Python.h>

#include "libclient/stream.h"

struct connection {
    PyObject ob_base;
    pthread_mutex_t lock;
    uv_loop_t loop;
    inspan_client *client;
    pthread_t thread;
    pid_t pid; /* of the process that has the thread; 0 if there is none */
    int alarm_fd;
    uint64_t wakes_at_ms;
    atomic_bool flush_due;
    bool stopping;

    pthread_cond_t answered;
    bool asking, has_answer;
    char *answer;
    inspan_error refusal;
};

extern PyTypeObject connection_type, stream_type;

/* False in the child of a fork, where nothing of it may be touched. */
bool connection_is_ours(const struct connection *connection);

void connection_enter(struct connection *connection);

/* Sends what was said meanwhile, and unlocks. */
void connection_leave(struct connection *connection);

/* Has every stream's committed packages sent within a moment; then `flush_due` is cleared. */
void connection_flush_soon(struct connection *connection);

/* Prepares a condition for connection_wait. */
void connection_init_signal(pthread_cond_t *signal);

/* Releases the GIL until `is_met`, which is asked under the lock, or for `seconds` at most. */
void connection_wait(struct connection *connection, pthread_cond_t *signal, double seconds,
                     bool (*is_met)(void *user), void *user);

/* Raises the exception that inspan._errors has for it. Returns NULL. */
PyObject *raise_error(const inspan_error *error);

/* The (code, message) of an error. */
PyObject *error_pair(const inspan_error *error);
