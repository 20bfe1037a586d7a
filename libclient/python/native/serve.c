/* The GIL is kept from call to call, and let go when the loop is about to sleep. While a call runs,
 * a deputy sends the results before it, so that a slow call holds back no quick one. */
#include "libclient/python/native/serve.h"

#include "libclient/deputy.h"
#include "libclient/python/native/codec.h"
#include "libclient/task.h"

/* A job's shared data, which arrays may point into for as long as they live. */
struct region {
    PyObject ob_base;
    struct slice slice;
};

/* inspan_serve never returns, so there is one of these in a process. */
static struct {
    PyObject *hooks, *function, *pickler, *regions;
    int spread; /* a package is a tuple of arguments */
    inspan_task *task;
    inspan_buffer *results;
    PyThreadState *saved; /* while the GIL is let go */
    pthread_t thread;
    uv_prepare_t before_sleep;
    struct deputy deputy;
} server = {.deputy.lock = PTHREAD_MUTEX_INITIALIZER};

static bool on_own_thread(void)
{
    return pthread_equal(pthread_self(), server.thread);
}

static void take_gil(void)
{
    PyThreadState *saved = server.saved;
    server.saved = NULL;
    if (UNLIKELY(saved))
        PyEval_RestoreThread(saved);
}

static void on_before_sleep(uv_prepare_t *handle)
{
    if (on_own_thread() && !server.saved)
        server.saved = PyEval_SaveThread();
}

static void on_duty(void *user)
{
    if (server.results)
        task_flush(server.task, server.results);
}

static void call_hook(const char *name)
{
    PyObject *returned = PyObject_CallMethod(server.hooks, name, NULL);
    if (!returned)
        PyErr_WriteUnraisable(server.hooks);
    Py_XDECREF(returned);
}

/* An idle executor ends by exit(), which Python would not notice. */
static void on_process_exit(void)
{
    if (on_own_thread() && server.saved) {
        take_gil();
        call_hook("leave");
    }
}

/* Fails with the current exception. Without `result` it is a setup that failed. */
static int fail(inspan_task *task, inspan_buffer *result)
{
    PyObject *told = PyObject_CallMethod(server.hooks, "explain", "Ni", codec_catch(), !result);
    const char *message = "an exception was raised, and describing it raised another", *detail = "";
    Py_ssize_t size = 0;
    int of_device = 0;
    if (!told || !PyArg_ParseTuple(told, "yy#p", &message, &detail, &size, &of_device))
        PyErr_WriteUnraisable(server.hooks);
    int code;
    if (of_device && inspan_task_gpus(task)) {
        code = inspan_fail_device(task, "%s", message);
    } else if (result) {
        buffer_discard(result);
        inspan_append(result, detail, (size_t)size);
        code = task_fail_with(task, INSPAN_CAUSE_ERROR, false, message);
    } else {
        code = inspan_fail(task, "%s", message);
    }
    Py_XDECREF(told);
    return code;
}

static int work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    take_gil();
    server.results = result;
    deputy_leave(&server.deputy);
    PyObject *argument = codec_read(package.data, package.size), *value = NULL;
    if (argument)
        value = server.spread ? PyObject_CallObject(server.function, argument)
                              : PyObject_CallOneArg(server.function, argument);
    Py_XDECREF(argument);
    deputy_arrive(&server.deputy);
    const bool written = value && codec_write(result, value, server.pickler) == 0;
    Py_XDECREF(value);
    return written ? 0 : fail(task, result);
}

static int region_lend(PyObject *self, Py_buffer *view, int flags)
{
    const struct slice *slice = &((struct region *)self)->slice;
    return PyBuffer_FillInfo(view, self, slice->data, (Py_ssize_t)slice->size, 1, flags);
}

PyTypeObject region_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "inspan._native.Region",
    .tp_basicsize = sizeof(struct region),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_as_buffer = &(PyBufferProcs){region_lend},
};

/* Only here is a region freed, since that needs the deputy's lock. */
static void sweep_regions(void)
{
    for (Py_ssize_t i = PyList_GET_SIZE(server.regions); i-- > 0;) {
        struct region *region = (struct region *)PyList_GET_ITEM(server.regions, i);
        if (Py_REFCNT(region) == 1) {
            slice_release(&region->slice);
            PySequence_DelItem(server.regions, i);
        }
    }
}

static void teardown(inspan_task *task, void *state)
{
    take_gil();
    Py_CLEAR(server.function);
    Py_CLEAR(server.pickler);
    call_hook("teardown");
    sweep_regions();
    if (PyList_GET_SIZE(server.regions) > 0) {
        PyGC_Collect();
        sweep_regions();
    }
}

static int begin(inspan_task *task)
{
    server.task = task;
    server.deputy.loop = task->loop;
    server.deputy.on_duty = on_duty;
    uv_prepare_init(task->loop, &server.before_sleep);
    uv_prepare_start(&server.before_sleep, on_before_sleep);
    deputy_arrive(&server.deputy);
    inspan_error error;
    return deputy_start(&server.deputy, &error) ? inspan_fail(task, "%s", error.message) : 0;
}

static PyObject *lend_shared(const inspan_task *task)
{
    struct region *region = (struct region *)region_type.tp_alloc(&region_type, 0);
    if (region && PyList_Append(server.regions, &region->ob_base) == 0)
        region->slice = slice_ref(&task->shared);
    else
        Py_CLEAR(region);
    return (PyObject *)region;
}

static int setup(inspan_task *task, void **state)
{
    take_gil();
    if (!server.task && begin(task) != 0)
        return INSPAN_EFAILED;
    PyObject *made = PyObject_CallMethod(server.hooks, "setup", "N", lend_shared(task));
    PyObject *function, *pickler;
    const bool parsed = made && PyArg_ParseTuple(made, "OpO", &function, &server.spread, &pickler);
    if (parsed) {
        server.function = Py_NewRef(function);
        server.pickler = Py_NewRef(pickler);
    }
    Py_XDECREF(made);
    return parsed ? 0 : fail(task, NULL);
}

PyObject *serve_forever(PyObject *module, PyObject *hooks)
{
    if (!(server.regions = PyList_New(0)))
        return NULL;
    server.hooks = Py_NewRef(hooks);
    server.thread = pthread_self();
    atexit(on_process_exit);
    inspan_serve(&(inspan_program){.work = work, .setup = setup, .teardown = teardown});
    return PyErr_Format(PyExc_RuntimeError, "only a worker starts the Python executor");
}

PyObject *serve_task(PyObject *module, PyObject *unused)
{
    const inspan_task *task = server.task;
    if (!task || !task->terms)
        return PyErr_Format(PyExc_RuntimeError, "this is not a call on a worker");
    return Py_BuildValue("KIIII", (unsigned long long)inspan_task_index(task),
                         inspan_task_attempt(task), inspan_task_cores(task), inspan_task_gpus(task),
                         inspan_task_variant(task));
}
