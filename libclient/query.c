/* Questions to the broker. One is sent once, and fails if the link does. */
#include "libclient/client.h"

#include "common/error.h"
#include "libclient/direct.h"

#include <stdlib.h>

struct query {
    struct list node;
    Wire__Query *message;
    direct_query_cb on_answer; /* one of these two */
    inspan_query_cb on_json;
    void *user;
};

/* Either `answer` or `error` is NULL. */
static void finish(struct query *query, const struct incoming *answer, const inspan_error *error)
{
    list_remove(&query->node);
    if (query->on_answer) {
        query->on_answer(query->user, answer ? answer->frame->answer : NULL,
                         answer ? answer->attachments : NULL, error);
    } else if (!answer) {
        query->on_json(query->user, NULL, error);
    } else {
        const struct slice *bytes = &answer->attachments[0];
        char *json = strndup(bytes->size ? (const char *)bytes->data : "", bytes->size);
        query->on_json(query->user, json,
                       json ? NULL : &(inspan_error){INSPAN_ENOMEM, "out of memory"});
        free(json);
    }
    message_free(query->message);
    free(query);
}

static int ask(inspan_client *client, const Wire__Query *message, struct query asked,
               inspan_error *error)
{
    if (client->closing || !message->request || !(asked.on_answer || asked.on_json))
        return error_set(error, INSPAN_EINVAL,
                         "a query needs an open client, a request and a callback");
    struct query *query = malloc(sizeof *query);
    if (!query || !(asked.message = message_copy(&message->base))) {
        free(query);
        return error_no_memory(error);
    }
    *query = asked;
    query->message->id = ++client->last_handle;
    list_add(&client->queries, &query->node);
    if (client_link(client))
        link_send(client->link, FRAME(QUERY, query, query->message));
    client_need_broker(client);
    return 0;
}

int inspan_query(inspan_client *client, const char *request, inspan_query_cb callback, void *user,
                 inspan_error *error)
{
    return ask(client, MESSAGE(Query, query, .request = (char *)request),
               (struct query){.on_json = callback, .user = user}, error);
}

int direct_query(inspan_client *client, const Wire__Query *query, direct_query_cb callback,
                 void *user, inspan_error *error)
{
    return ask(client, query, (struct query){.on_answer = callback, .user = user}, error);
}

void queries_send(inspan_client *client)
{
    LIST_EACH (struct query, query, &client->queries, node)
        link_send(client->link, FRAME(QUERY, query, query->message));
}

bool queries_on_answer(inspan_client *client, const struct incoming *incoming)
{
    const Wire__Answer *answer = incoming->frame->answer;
    LIST_EACH (struct query, query, &client->queries, node) {
        if (query->message->id == answer->id) {
            inspan_error error;
            error_set(&error, code_from_peer(answer->code), "%s", answer->message);
            finish(query, answer->code ? NULL : incoming, answer->code ? &error : NULL);
            return true;
        }
    }
    return false;
}

/* A callback may ask again; that query is for the next link. */
void queries_fail(inspan_client *client, const inspan_error *error)
{
    const uint64_t last = client->last_handle;
    LIST_EACH (struct query, query, &client->queries, node)
        if (query->message->id <= last)
            finish(query, NULL, error);
}
