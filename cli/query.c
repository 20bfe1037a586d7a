#include "cli/query.h"

#include "cli/units.h"
#include "common/error.h"

static void on_connect(void *user, const inspan_error *error)
{
    struct query *query = user;
    query->dialled = true;
    query->connected = !error;
    uv_stop(&query->events->loop);
}

static void on_answer(void *user, const char *json, const inspan_error *error)
{
    struct query *query = user;
    json_error_t syntax;
    if (error)
        query->error = *error;
    else if (!(query->answer = json_loads(json, 0, &syntax)))
        error_set(&query->error, INSPAN_EPROTOCOL, "cannot read the broker's answer: %s",
                  syntax.text);
    query->done = true;
    uv_stop(&query->events->loop);
}

void query_open(struct query *query, struct events *events, const char *directory,
                const char *request)
{
    *query = (struct query){.events = events};
    const inspan_client_options options = {
        .dir = directory, .on_connect = on_connect, .user = query};
    uv_update_time(&events->loop);
    query->done = inspan_connect(&events->loop, &options, &query->client, &query->error) ||
                  inspan_query(query->client, request, on_answer, query, &query->error);
}

void query_close(struct query *query)
{
    if (query->client) {
        inspan_close(query->client);
        while (!query->done || !query->dialled)
            events_wait(query->events, NO_DEADLINE);
    }
    json_decref(query->answer);
    *query = (struct query){0};
}

json_t *query_ask_on(struct events *events, const char *directory, const char *request,
                     uint64_t timeout_ms, inspan_error *error)
{
    const uint64_t deadline_ms = timeout_ms == NO_DEADLINE ? NO_DEADLINE : now_ms() + timeout_ms;
    struct query query;
    query_open(&query, events, directory, request);
    while (!query.done && now_ms() < deadline_ms)
        events_wait(events, deadline_ms);
    json_t *answer = json_incref(query.answer);
    if (!query.done)
        error_set(error, INSPAN_ENOCLUSTER, "the broker of %s did not answer within %s", directory,
                  units_duration((double)timeout_ms / 1e3).text);
    else if (!answer && error)
        *error = query.error;
    query_close(&query);
    return answer;
}

json_t *query_ask(const char *directory, const char *request, uint64_t timeout_ms,
                  inspan_error *error)
{
    struct events events;
    if (events_init(&events, error))
        return NULL;
    json_t *answer = query_ask_on(&events, directory, request, timeout_ms, error);
    events_fini(&events);
    return answer;
}
