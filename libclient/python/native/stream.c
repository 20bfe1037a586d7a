/* Drives a stream from Python, as run.c does from C: values are encoded straight into its buffer,
 * and results are decoded where they lie, both without the lock. _native.pyi has the contract. */
#include "libclient/python/native/job.h"

#include "libclient/python/native/codec.h"

/* So many calls in flight each leave at once; those after them gather for a moment. */
#define FEW_PACKAGES 8

/* `fill` gives its caller a turn after this much, as workers do. */
#define TURN_BYTES (256 * KIB)

struct handle {
    PyObject ob_base;
    struct connection *connection; /* NULL once it is closed */
    inspan_stream *stream;
    PyObject *pickler;
    pthread_cond_t changed;
    struct room room;      /* what the writer may still use without asking */
    uint64_t unsaid_bytes; /* written, and not yet in the stream's count */
    unsigned users;        /* calls that are under way, and may have let go of the GIL */
    bool writing, wants_room, woken;
};

/* A stream outlives its handle until the broker has had its last word. */
static void on_change(struct chore *chore)
{
    inspan_stream *stream = CONTAINER_OF(chore, inspan_stream, on_change);
    struct handle *handle = stream->job.user;
    if (handle)
        pthread_cond_broadcast(&handle->changed);
    else if (stream->finished)
        stream_destroy(stream);
}

static bool is_open(const struct handle *handle)
{
    if (!handle->connection)
        PyErr_SetString(PyExc_RuntimeError, "the stream is closed");
    return handle->connection != NULL;
}

/* ---- Writing ---- */

static void count_room(struct handle *handle)
{
    handle->stream->written_bytes += handle->unsaid_bytes;
    handle->unsaid_bytes = 0;
    handle->room = stream_room(handle->stream);
}

static void send_written(struct handle *handle)
{
    connection_enter(handle->connection);
    buffer_send(&handle->stream->packages);
    count_room(handle);
    connection_leave(handle->connection);
}

static bool has_room(const struct handle *handle)
{
    return handle->room.packages > 0 && handle->unsaid_bytes < handle->room.bytes;
}

static int write_value(struct handle *handle, PyObject *value)
{
    inspan_buffer *packages = &handle->stream->packages;
    if (UNLIKELY(codec_write(packages, value, handle->pickler) != 0)) {
        buffer_discard(packages);
        return -1;
    }
    handle->unsaid_bytes += buffer_item_size(packages) + ITEM_OVERHEAD_BYTES;
    handle->room.packages--;
    if (buffer_commit(packages))
        send_written(handle);
    return 0;
}

static bool begin_writing(struct handle *handle)
{
    if (handle->writing)
        PyErr_SetString(PyExc_RuntimeError, "a call was made while another was being pickled");
    if (handle->writing || !is_open(handle))
        return false;
    if (!has_room(handle))
        send_written(handle);
    return handle->writing = true;
}

/* Both or neither: in Python, Ctrl-C could come between the two. */
static int write_and_note(struct handle *handle, PyObject *value, PyObject *table, PyObject *note)
{
    PyObject *index = PyLong_FromUnsignedLongLong(buffer_index(&handle->stream->packages));
    int code = index ? PyDict_SetItem(table, index, note) : -1;
    if (code == 0 && (code = write_value(handle, value)) != 0) {
        PyObject *type, *exception, *traceback;
        PyErr_Fetch(&type, &exception, &traceback);
        PyDict_DelItem(table, index);
        PyErr_Restore(type, exception, traceback);
    }
    Py_XDECREF(index);
    return code;
}

static PyObject *stream_put(PyObject *self, PyObject *arguments)
{
    struct handle *handle = (struct handle *)self;
    PyObject *value, *table, *note;
    if (!PyArg_ParseTuple(arguments, "OO!O", &value, &PyDict_Type, &table, &note) ||
        !begin_writing(handle))
        return NULL;
    const bool fits = has_room(handle);
    const int code = fits ? write_and_note(handle, value, table, note) : 0;
    handle->writing = false;
    if (code != 0 || !fits)
        return code != 0 ? NULL : Py_NewRef(Py_False);
    if (PyDict_GET_SIZE(table) <= FEW_PACKAGES)
        send_written(handle);
    else
        connection_flush_soon(handle->connection);
    Py_RETURN_TRUE;
}

/* The iterator may block, so the loop's thread is asked to send what is there; and once it has,
 * the caller should look for results. */
static PyObject *stream_fill(PyObject *self, PyObject *iterator)
{
    struct handle *handle = (struct handle *)self;
    if (!PyIter_Check(iterator))
        return PyErr_Format(PyExc_TypeError, "an iterator is needed");
    if (!begin_writing(handle))
        return NULL;
    struct connection *connection = handle->connection;
    bool more = true, wrote = false, asked = false;
    while (more && has_room(handle) && handle->unsaid_bytes < TURN_BYTES &&
           (!asked || atomic_load_explicit(&connection->flush_due, memory_order_relaxed))) {
        if (wrote && !asked)
            connection_flush_soon(connection);
        asked = wrote;
        PyObject *value = PyIter_Next(iterator);
        more = wrote = value && write_value(handle, value) == 0;
        Py_XDECREF(value);
    }
    handle->writing = false;
    send_written(handle);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(more);
}

static PyObject *stream_finish(PyObject *self, PyObject *unused)
{
    struct handle *handle = (struct handle *)self;
    if (!is_open(handle))
        return NULL;
    connection_enter(handle->connection);
    stream_end(handle->stream);
    count_room(handle);
    connection_leave(handle->connection);
    Py_RETURN_NONE;
}

/* ---- Reading ---- */

static PyObject *read_failure(const struct batch *encoded)
{
    Wire__Failure *failure = wire__failure__unpack(NULL, encoded->data.size, encoded->data.data);
    if (!failure)
        return PyErr_NoMemory();
    PyObject *read = Py_BuildValue(
        "K(iIyyy#)", (unsigned long long)encoded->first, (int)failure->cause, failure->attempts,
        failure->host, failure->message, failure->detail.len ? (char *)failure->detail.data : "",
        (Py_ssize_t)failure->detail.len);
    message_free(failure);
    return read;
}

/* A result that cannot be decoded ends the list before it, and then comes alone as an exception. */
static PyObject *read_results(const struct batch *batch, uint32_t *count)
{
    PyObject *values = PyList_New(0), *value = NULL;
    struct batch_reader reader = batch_read(batch);
    while (values && reader.position < batch->count) {
        size_t size;
        const void *data = batch_next(&reader, &size);
        if (UNLIKELY(!(value = codec_read(data, size))))
            break;
        if (UNLIKELY(PyList_Append(values, value) != 0))
            Py_CLEAR(values);
        Py_DECREF(value);
    }
    if (!values || (!value && !PyErr_ExceptionMatches(PyExc_Exception))) {
        Py_XDECREF(values);
        return NULL;
    }
    *count = MAX((uint32_t)PyList_GET_SIZE(values), 1);
    if (PyList_GET_SIZE(values) == 0)
        Py_SETREF(values, codec_catch());
    PyErr_Clear();
    return Py_BuildValue("KN", (unsigned long long)batch->first, values);
}

static PyObject *read_printed(struct handle *handle, struct range *printed)
{
    const struct slice *encoded = &printed->batch.data;
    Wire__Printed *message = wire__printed__unpack(NULL, encoded->size, encoded->data);
    PyObject *text =
        message ? PyBytes_FromStringAndSize((char *)message->text.data, (long)message->text.len)
                : PyErr_NoMemory();
    message_free(message);
    connection_enter(handle->connection);
    stream_printed(handle->stream, printed);
    connection_leave(handle->connection);
    return text;
}

static PyObject *read_outcome(struct handle *handle, struct range *outcome)
{
    uint32_t count = 1;
    handle->users++;
    PyObject *read = outcome->kind == OUTCOME_FAILURE ? read_failure(&outcome->batch)
                                                      : read_results(&outcome->batch, &count);
    handle->users--;
    connection_enter(handle->connection);
    if (read)
        stream_processed(handle->stream, outcome, count);
    else
        ranges_insert(&handle->stream->outcomes, outcome);
    stream_report(handle->stream);
    connection_leave(handle->connection);
    return read;
}

static PyObject *stream_take(PyObject *self, PyObject *unused)
{
    struct handle *handle = (struct handle *)self;
    if (!is_open(handle))
        return NULL;
    pthread_mutex_lock(&handle->connection->lock);
    struct range *printed = stream_next_printed(handle->stream);
    struct range *outcome = printed ? NULL : stream_next_outcome(handle->stream);
    pthread_mutex_unlock(&handle->connection->lock);
    if (printed)
        return read_printed(handle, printed);
    return outcome ? read_outcome(handle, outcome) : Py_NewRef(Py_None);
}

static bool has_news(void *user)
{
    struct handle *handle = user;
    const bool woken = handle->woken;
    handle->woken = false;
    stream_report(handle->stream);
    hub_settle(handle->stream->client->hub);
    return woken || stream_has_news(handle->stream) ||
           (handle->wants_room && stream_room(handle->stream).packages > 0);
}

static PyObject *stream_wait(PyObject *self, PyObject *arguments)
{
    struct handle *handle = (struct handle *)self;
    double seconds;
    int wants_room;
    if (!PyArg_ParseTuple(arguments, "dp", &seconds, &wants_room) || !is_open(handle))
        return NULL;
    handle->wants_room = wants_room;
    handle->users++;
    connection_wait(handle->connection, &handle->changed, seconds, has_news, handle);
    handle->users--;
    inspan_error error;
    pthread_mutex_lock(&handle->connection->lock);
    const bool over = stream_is_over(handle->stream);
    if (over)
        stream_verdict(handle->stream, &error);
    pthread_mutex_unlock(&handle->connection->lock);
    return over ? error_pair(&error) : Py_NewRef(Py_None);
}

/* ---- Opening and closing ---- */

static PyObject *stream_wake(PyObject *self, PyObject *unused)
{
    struct handle *handle = (struct handle *)self;
    if (handle->connection) {
        pthread_mutex_lock(&handle->connection->lock);
        handle->woken = true;
        pthread_cond_broadcast(&handle->changed);
        pthread_mutex_unlock(&handle->connection->lock);
    }
    Py_RETURN_NONE;
}

static void cancel(struct handle *handle, bool for_good)
{
    if (!handle->connection || !handle->stream || !connection_is_ours(handle->connection))
        return;
    connection_enter(handle->connection);
    if (for_good) {
        handle->stream->job.user = NULL;
        hub_defer(handle->stream->client->hub, &handle->stream->on_change);
    }
    if (!stream_is_over(handle->stream))
        inspan_cancel(handle->stream);
    connection_leave(handle->connection);
}

static PyObject *stream_abort(PyObject *self, PyObject *unused)
{
    cancel((struct handle *)self, false);
    Py_RETURN_NONE;
}

static PyObject *stream_close(PyObject *self, PyObject *unused)
{
    struct handle *handle = (struct handle *)self;
    const bool in_use = handle->users > 0 || handle->writing;
    cancel(handle, !in_use);
    if (!in_use)
        Py_CLEAR(handle->connection);
    Py_RETURN_NONE;
}

static void stream_dealloc(PyObject *self)
{
    struct handle *handle = (struct handle *)self;
    cancel(handle, true);
    Py_XDECREF(handle->connection);
    Py_XDECREF(handle->pickler);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *stream_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    PyObject *connection, *pickler;
    if (!PyArg_ParseTuple(arguments, "O!O", &connection_type, &connection, &pickler))
        return NULL;
    struct handle *handle = (struct handle *)type->tp_alloc(type, 0);
    if (!handle)
        return NULL;
    connection_init_signal(&handle->changed);
    handle->connection = (struct connection *)Py_NewRef(connection);
    handle->pickler = Py_NewRef(pickler);
    if (job_open(handle->connection, keywords, on_change, handle, &handle->stream) != 0) {
        Py_DECREF(handle);
        return NULL;
    }
    handle->stream->packages.lock = &handle->connection->lock;
    return &handle->ob_base;
}

PyTypeObject stream_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "inspan._native.Stream",
    .tp_basicsize = sizeof(struct handle),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = stream_new,
    .tp_dealloc = stream_dealloc,
    .tp_methods = (PyMethodDef[]){{"put", stream_put, METH_VARARGS},
                                  {"fill", stream_fill, METH_O},
                                  {"end", stream_finish, METH_NOARGS},
                                  {"take", stream_take, METH_NOARGS},
                                  {"wait", stream_wait, METH_VARARGS},
                                  {"wake", stream_wake, METH_NOARGS},
                                  {"cancel", stream_abort, METH_NOARGS},
                                  {"close", stream_close, METH_NOARGS},
                                  {0}},
};
