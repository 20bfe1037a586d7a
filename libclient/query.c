/* Questions to the broker. One is sent once, and fails if the link does. */
#include "libclient/client.h"

#include "common/error.h"

#include <stdlib.h>

struct query {
    struct list node;
    uint64_t id;
    inspan_query_cb callback;
    void *user;
    char request[];
};

static void send_query(struct link *link, struct query *query)
{
    link_send(link, FRAME(QUERY, query,
                          MESSAGE(Query, query, .id = query->id, .request = query->request)));
}

static void finish(struct query *query, const char *json, const inspan_error *error)
{
    list_remove(&query->node);
    query->callback(query->user, json, error);
    free(query);
}

int inspan_query(inspan_client *client, const char *request, inspan_query_cb callback, void *user,
                 inspan_error *error)
{
    if (client->closing || !request || !callback)
        return error_set(error, INSPAN_EINVAL,
                         "a query needs an open client, a request and a callback");
    const size_t size = strlen(request) + 1;
    struct query *query = malloc(sizeof *query + size);
    if (!query)
        return error_no_memory(error);
    *query = (struct query){.id = ++client->last_handle, .callback = callback, .user = user};
    memcpy(query->request, request, size);
    list_add(&client->queries, &query->node);
    if (client_link(client))
        send_query(client->link, query);
    client_need_broker(client);
    return 0;
}

void queries_send(inspan_client *client)
{
    LIST_EACH (struct query, query, &client->queries, node)
        send_query(client->link, query);
}

bool queries_on_answer(inspan_client *client, const struct incoming *incoming)
{
    const Wire__Answer *answer = incoming->frame->answer;
    const struct slice *bytes = &incoming->attachments[0];
    LIST_EACH (struct query, query, &client->queries, node) {
        if (query->id != answer->id)
            continue;
        inspan_error error = {INSPAN_ENOMEM, "out of memory"};
        char *json = NULL;
        if (answer->code != 0)
            error_set(&error, answer->code, "%s", answer->message);
        else
            json = strndup(bytes->size ? (const char *)bytes->data : "", bytes->size);
        finish(query, json, json ? NULL : &error);
        free(json);
        return true;
    }
    return false;
}

/* A callback may ask again; that query is for the next link. */
void queries_fail(inspan_client *client, const inspan_error *error)
{
    const uint64_t last = client->last_handle;
    LIST_EACH (struct query, query, &client->queries, node)
        if (query->id <= last)
            finish(query, NULL, error);
}
