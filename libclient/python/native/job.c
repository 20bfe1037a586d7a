#include "libclient/python/native/job.h"

#include "libclient/spec.h"

struct request {
    inspan_job job;
    inspan_needs needs[INSPAN_MAX_ALTERNATIVES];
    Wire__Job given;
};

/* The words belong to the tuple. */
static int take_words(PyObject *tuple, char ***words, size_t *count)
{
    *count = (size_t)PyTuple_GET_SIZE(tuple);
    if (!(*words = calloc(*count + 1, sizeof **words))) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < *count; i++)
        if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(tuple, i), &(*words)[i], NULL) != 0)
            return -1;
    return 0;
}

/* Too many are libinspan's to refuse. */
static int take_needs(PyObject *tuple, struct request *request)
{
    request->job.alternatives = request->needs;
    request->job.alternative_count = (size_t)PyTuple_GET_SIZE(tuple);
    for (size_t i = 0; i < MIN(request->job.alternative_count, INSPAN_MAX_ALTERNATIVES); i++) {
        inspan_needs *needs = &request->needs[i];
        unsigned long long memory;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(tuple, i), "IdKz", &needs->cores, &needs->gpus,
                              &memory, &needs->within))
            return -1;
        needs->memory = memory;
    }
    return 0;
}

static int parse(PyObject *keywords, struct request *request)
{
    static char *names[] = {"program", "environment", "facts",     "needs",     "shared",
                            "name",    "total",       "window",    "retries",   "timeout_ms",
                            "limit",   "priority",    "take_over", "unordered", NULL};
    inspan_job *job = &request->job;
    Wire__Job *given = &request->given;
    PyObject *program, *environment, *facts, *needs, *nothing = PyTuple_New(0);
    Py_ssize_t shared_size;
    unsigned long long total, window, timeout_ms;
    int take_over, unordered;
    const bool parsed =
        nothing && PyArg_ParseTupleAndKeywords(
                       nothing, keywords, "O!O!O!O!y#zKKIKIipp", names, &PyTuple_Type, &program,
                       &PyTuple_Type, &environment, &PyTuple_Type, &facts, &PyTuple_Type, &needs,
                       &job->shared.data, &shared_size, &job->name, &total, &window, &job->retries,
                       &timeout_ms, &given->limit, &job->priority, &take_over, &unordered);
    Py_XDECREF(nothing);
    if (!parsed || take_words(program, &given->arguments, &given->n_arguments) != 0 ||
        take_words(environment, &given->environment, &given->n_environment) != 0 ||
        take_words(facts, &given->facts, &given->n_facts) != 0)
        return -1;
    given->path = given->arguments[0];
    job->shared.size = (size_t)shared_size;
    job->total = total;
    job->window = window;
    job->timeout_ms = timeout_ms;
    job->take_over = take_over;
    job->unordered = unordered;
    return take_needs(needs, request);
}

int job_open(struct connection *connection, PyObject *keywords, void (*on_change)(struct chore *),
             void *user, inspan_stream **stream)
{
    struct request request = {.job.user = user};
    int code = parse(keywords, &request);
    if (code == 0) {
        inspan_error error;
        Wire__Job *spec;
        connection_enter(connection);
        if ((code = spec_create_for(&request.job, &request.given, &spec, &error)) == 0)
            code = stream_create(connection->client, spec, &request.job, on_change, stream, &error);
        connection_leave(connection);
        if (code != 0)
            raise_error(&error);
    }
    free(request.given.arguments);
    free(request.given.environment);
    free(request.given.facts);
    return code;
}
