#include "libclient/python/native/connection.h"

#include "common/clock.h"
#include "common/error.h"
#include "libclient/deputy.h"

#include <poll.h>
#include <signal.h>
#include <sys/timerfd.h>

#define FLUSH_NS (MS_NS / 2)

/* Before libuv 1.44, uv_backend_timeout does not tell of watchers that have yet to be polled. */
#define LONGEST_SLEEP_MS (UV_VERSION_HEX >= 0x012C00 ? 60000 : 10)

PyObject *error_pair(const inspan_error *error)
{
    const Py_ssize_t size = (Py_ssize_t)strlen(error->message);
    return Py_BuildValue("iN", error->code, PyUnicode_DecodeUTF8(error->message, size, "replace"));
}

PyObject *raise_error(const inspan_error *error)
{
    PyObject *errors = PyImport_ImportModule("inspan._errors");
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "from_code", "N", error_pair(error)) : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(errors);
    return NULL;
}

static void set_alarm(const struct connection *connection, long delay_ns)
{
    timerfd_settime(connection->alarm_fd, 0, &(struct itimerspec){.it_value.tv_nsec = delay_ns},
                    NULL);
}

static int sleep_ms(uv_loop_t *loop)
{
    const int timeout_ms = uv_backend_timeout(loop);
    return timeout_ms < 0 ? LONGEST_SLEEP_MS : MIN(timeout_ms, LONGEST_SLEEP_MS);
}

static void flush_streams(struct connection *connection)
{
    if (atomic_exchange(&connection->flush_due, false))
        for (inspan_stream *stream = connection->client->streams; stream; stream = stream->hh.next)
            buffer_flush(&stream->packages);
}

static void *run_loop(void *user)
{
    struct connection *connection = user;
    uv_loop_t *loop = &connection->loop;
    struct pollfd watched[] = {{connection->alarm_fd, POLLIN}, {uv_backend_fd(loop), POLLIN}};
    pthread_mutex_lock(&connection->lock);
    while (!connection->stopping) {
        uint64_t expirations;
        if (watched[0].revents && read(connection->alarm_fd, &expirations, sizeof expirations) > 0)
            flush_streams(connection);
        uv_run(loop, UV_RUN_NOWAIT);
        hub_settle(connection->client->hub);
        const int timeout_ms = sleep_ms(loop);
        connection->wakes_at_ms = uv_now(loop) + (uint64_t)timeout_ms;
        pthread_mutex_unlock(&connection->lock);
        poll(watched, COUNT_OF(watched), timeout_ms);
        pthread_mutex_lock(&connection->lock);
    }
    pthread_mutex_unlock(&connection->lock);
    return NULL;
}

bool connection_is_ours(const struct connection *connection)
{
    return connection->pid == getpid();
}

void connection_enter(struct connection *connection)
{
    pthread_mutex_lock(&connection->lock);
    uv_update_time(&connection->loop);
}

void connection_leave(struct connection *connection)
{
    hub_settle(connection->client->hub);
    const uint64_t due_ms = uv_now(&connection->loop) + (uint64_t)sleep_ms(&connection->loop);
    if (due_ms < connection->wakes_at_ms) {
        connection->wakes_at_ms = 0;
        set_alarm(connection, 1);
    }
    pthread_mutex_unlock(&connection->lock);
}

void connection_flush_soon(struct connection *connection)
{
    if (!atomic_exchange(&connection->flush_due, true))
        set_alarm(connection, FLUSH_NS);
}

void connection_wait(struct connection *connection, pthread_cond_t *signal, double seconds,
                     bool (*is_met)(void *user), void *user)
{
    const uint64_t end_ns = clock_now_ns() + (uint64_t)(MAX(seconds, 0) * SECOND_NS);
    const struct timespec end = {(time_t)(end_ns / SECOND_NS), (long)(end_ns % SECOND_NS)};
    PyThreadState *state = PyEval_SaveThread();
    pthread_mutex_lock(&connection->lock);
    while (!is_met(user) && pthread_cond_timedwait(signal, &connection->lock, &end) == 0)
        ;
    pthread_mutex_unlock(&connection->lock);
    PyEval_RestoreThread(state);
}

void connection_init_signal(pthread_cond_t *signal)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(signal, &attributes);
    pthread_condattr_destroy(&attributes);
}

static int start(struct connection *connection, const char *directory, inspan_error *error)
{
    connection->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (connection->alarm_fd < 0 || uv_loop_init(&connection->loop) != 0)
        return error_system(error, "cannot make an event loop");
    connection->loop.data = connection;
    const inspan_client_options options = {.dir = directory, .start = true};
    int code = inspan_connect(&connection->loop, &options, &connection->client, error);
    if (code == 0 && (code = deputy_spawn(&connection->thread, run_loop, connection, error)) == 0)
        connection->pid = getpid();
    return code;
}

static void stop(struct connection *connection)
{
    if (connection->pid) {
        pthread_mutex_lock(&connection->lock);
        connection->stopping = true;
        pthread_mutex_unlock(&connection->lock);
        set_alarm(connection, 1);
        pthread_join(connection->thread, NULL);
    }
    if (connection->loop.data) {
        inspan_close(connection->client);
        uv_run(&connection->loop, UV_RUN_DEFAULT);
        uv_loop_close(&connection->loop);
    }
    if (connection->alarm_fd >= 0)
        close(connection->alarm_fd);
    free(connection->answer);
}

static void connection_dealloc(PyObject *self)
{
    struct connection *connection = (struct connection *)self;
    if (!connection->pid || connection_is_ours(connection)) {
        PyThreadState *state = PyEval_SaveThread();
        stop(connection);
        PyEval_RestoreThread(state);
    }
    Py_TYPE(self)->tp_free(self);
}

static PyObject *connection_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    const char *directory;
    if (!PyArg_ParseTuple(arguments, "y", &directory))
        return NULL;
    struct connection *connection = (struct connection *)type->tp_alloc(type, 0);
    if (!connection)
        return NULL;
    pthread_mutex_init(&connection->lock, NULL);
    connection_init_signal(&connection->answered);
    inspan_error error;
    if (start(connection, directory[0] ? directory : NULL, &error) == 0)
        return &connection->ob_base;
    Py_DECREF(connection);
    return raise_error(&error);
}

static void on_status(void *user, const char *json, const inspan_error *error)
{
    struct connection *connection = user;
    connection->answer = json ? strdup(json) : NULL;
    connection->refusal = error ? *error : (inspan_error){INSPAN_ENOMEM, "out of memory"};
    connection->has_answer = true;
    pthread_cond_broadcast(&connection->answered);
}

static bool has_answer(void *connection)
{
    return ((struct connection *)connection)->has_answer;
}

static PyObject *connection_status(PyObject *self, PyObject *arguments)
{
    struct connection *connection = (struct connection *)self;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "d", &seconds))
        return NULL;
    inspan_error error;
    connection_enter(connection);
    if (!connection->asking &&
        inspan_query(connection->client, "summary", on_status, connection, &error) != 0)
        on_status(connection, NULL, &error);
    connection->asking = true;
    connection_leave(connection);
    connection_wait(connection, &connection->answered, seconds, has_answer, connection);

    pthread_mutex_lock(&connection->lock);
    const bool answered = connection->has_answer;
    char *json = connection->answer;
    error = connection->refusal;
    connection->asking &= !answered;
    connection->has_answer = false;
    connection->answer = NULL;
    pthread_mutex_unlock(&connection->lock);
    PyObject *status = json ? PyBytes_FromString(json) : NULL;
    free(json);
    return json ? status : answered ? raise_error(&error) : Py_NewRef(Py_None);
}

PyTypeObject connection_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "inspan._native.Connection",
    .tp_basicsize = sizeof(struct connection),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = connection_new,
    .tp_dealloc = connection_dealloc,
    .tp_methods = (PyMethodDef[]){{"status", connection_status, METH_VARARGS}, {0}},
};
