#include "cli/jobs/source.h"

#include "cli/fields.h"
#include "common/alloc.h"
#include "common/error.h"

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct source *source = poll->data;
    source->waiting = false;
    uv_poll_stop(poll);
    uv_stop(poll->loop);
}

/* Returns INPUTS_WAIT or an error. */
static int watch(struct source *source, inspan_error *error)
{
    if (!source->poll) {
        uv_poll_t *poll = must_alloc(1, sizeof *poll);
        const int failure =
            uv_poll_init(&source->session->events.loop, poll, inputs_descriptor(source->inputs));
        if (failure) {
            free(poll);
            return error_set(error, INSPAN_ESYSTEM, "cannot wait for input: %s",
                             uv_strerror(failure));
        }
        poll->data = source;
        source->poll = poll;
    }
    source->waiting = true;
    uv_poll_start(source->poll, UV_READABLE, on_readable);
    return INPUTS_WAIT;
}

int source_open(struct source *source, struct session *session,
                const struct inputs_options *options, inspan_error *error)
{
    *source = (struct source){session};
    int code = inputs_open(options, &source->inputs, error);
    while (!code && (code = inputs_start(source->inputs, error)) == INPUTS_WAIT)
        if ((code = watch(source, error)) == INPUTS_WAIT)
            code = session_wait(session, NO_DEADLINE, error);
    if (!code && inputs_notice(source->inputs))
        session_say(session, "inspan: %s", inputs_notice(source->inputs));
    return code;
}

void source_inherit(struct source *source, struct session *session, struct job *parent)
{
    *source = (struct source){session, .parent = parent};
}

static void add_values(struct string *package, const char *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        package_add(package, values[i], strlen(values[i]));
}

static int next_input(struct source *source, struct bytes *package, inspan_error *error)
{
    if (source->waiting)
        return INPUTS_WAIT;
    struct inputs_row row;
    const int code = inputs_next(source->inputs, &row, error);
    if (code != INPUTS_READY)
        return code == INPUTS_WAIT ? watch(source, error) : code;
    size_t columns;
    inputs_columns(source->inputs, &columns);
    string_clear(&source->package);
    add_values(&source->package, row.values, columns);
    add_values(&source->package, row.items, row.item_count);
    *package = BYTES(source->package);
    return INPUTS_READY;
}

static int read_parent(struct source *source, inspan_error *error)
{
    struct job *parent = source->parent;
    const int code = job_ask(source->session, "job", parent->reference, parent, error);
    if (code)
        return code;
    const uint64_t total = job_tally(parent).total;
    source->complete = job_is(parent, "done") ||
                       (total && (uint64_t)field_count(parent->status, "submitted") >= total);
    if (!source->complete && !state_is_active(parent->status))
        return error_set(error, INSPAN_EINVAL,
                         "job %s stopped before it had all of its inputs; resume it first",
                         parent->word);
    return flow_read(&source->reader, source->session, parent->reference, true,
                     WIRE__ACCESS__ACCESS_READ, source->count, error);
}

/* A reader ends with what is stored, so while the parent is being sent it is read again and again.
 */
static int next_inherited(struct source *source, struct bytes *package, inspan_error *error)
{
    struct flow *reader = &source->reader;
    if (!reader->session && now_ms() < source->next_look_ms)
        return INPUTS_WAIT;
    if (!reader->session && read_parent(source, error))
        return error->code;
    const struct report *report = flow_next(reader);
    if (report) {
        source->count++;
        *package = BYTES(report->package);
        return INPUTS_READY;
    }
    if (!flow_is_over(reader))
        return INPUTS_WAIT;
    *error = reader->error;
    flow_close(reader);
    source->next_look_ms = now_ms() + TICK_MS;
    if (error->code)
        return error->code;
    return source->complete && source->count >= source_total(source) ? INPUTS_END : INPUTS_WAIT;
}

int source_next(struct source *source, struct bytes *package, inspan_error *error)
{
    return (source->parent ? next_inherited : next_input)(source, package, error);
}

uint64_t source_total(const struct source *source)
{
    uint64_t total;
    if (source->parent)
        return job_tally(source->parent).total;
    return inputs_total(source->inputs, &total) ? total : 0;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

void source_close(struct source *source)
{
    if (source->poll)
        uv_close((uv_handle_t *)source->poll, on_closed);
    if (source->inputs)
        inputs_close(source->inputs);
    flow_close(&source->reader);
    string_fini(&source->package);
    *source = (struct source){0};
}
