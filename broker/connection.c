/* Clients: the greeting, queries, and which seat a frame is for. */
#include "broker/connection.h"

#include "broker/annex.h"
#include "broker/kept/keeper.h"
#include "broker/order.h"
#include "common/error.h"
#include "common/log.h"

#include <stdlib.h>
#include <sys/resource.h>

/* A client that does not read its answers may not pile them up. */
#define MOST_BACKLOG_FOR_QUERY (64 * MIB)

/* So that a broker that is full can still be looked at and stopped. */
#define SPARE_CONNECTIONS 8

struct parked {
    struct list node;
    uint64_t id;
};

/* A client costs two descriptors. Half of all are kept for lanes, stores and shared memory. */
static size_t most_clients(void)
{
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    return MIN(LIMIT_CONNECTIONS, files.rlim_cur / 4);
}

static inspan_error too_many_clients(void)
{
    inspan_error error;
    error_set(&error, INSPAN_ELIMIT, "the broker has %zu clients, which is its limit%s",
              most_clients(),
              most_clients() < LIMIT_CONNECTIONS
                  ? ": it is short of open files (start it with a higher ulimit -n)"
                  : "");
    return error;
}

static void connection_destroy(struct connection *connection)
{
    struct broker *broker = connection->broker;
    link_close(connection->link);
    seats_leave(connection);
    LIST_EACH (struct parked, parked, &connection->parked, node)
        free(parked);
    broker->connection_count--;
    broker->attached_count -= connection->attached;
    list_remove(&connection->node);
    free(connection);
    broker_changed(broker);
}

static void say_bye(struct connection *connection, const inspan_error *error)
{
    link_say_bye(connection->link, error->code, error->message);
    connection_destroy(connection);
}

static void attach(struct connection *connection)
{
    connection->broker->attached_count += !connection->attached;
    connection->attached = connection->broker->used = true;
    broker_changed(connection->broker);
}

static bool on_hello(struct connection *connection, const Wire__Hello *hello)
{
    struct broker *broker = connection->broker;
    inspan_error error;
    if (hello->protocol != PROTOCOL_VERSION) {
        error_set(&error, INSPAN_EPROTOCOL,
                  "this client is inspan %s (protocol %u), but the cluster runs inspan %s "
                  "(protocol %u): use the same version for both",
                  hello->version, hello->protocol, INSPAN_VERSION, PROTOCOL_VERSION);
        say_bye(connection, &error);
    } else if (!hello->observer && broker->attached_count >= most_clients()) {
        error = too_many_clients();
        say_bye(connection, &error);
    } else if (broker->phase >= BROKER_STOPPING && !hello->observer) {
        say_bye(connection, &(inspan_error){INSPAN_ENOCLUSTER, "it is stopping"});
    } else if (hello->island) {
        if (!annex_open(broker, connection->link, hello->island))
            return false;
        connection->link = NULL;
        connection_destroy(connection);
    } else {
        connection->greeted = true;
        if (!hello->observer)
            attach(connection);
        link_send(connection->link,
                  FRAME(HELLO, hello,
                        MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION,
                                .version = INSPAN_VERSION, .incarnation = broker->incarnation,
                                .silence_ms = broker->options.silence_ms)));
    }
    return true;
}

struct slice answer_text(json_t *json)
{
    char *text = must(json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(6)));
    const struct slice bytes = slice_copy(text, strlen(text));
    must(bytes.blob);
    free(text);
    json_decref(json);
    return bytes;
}

static void answer(struct connection *connection, uint64_t id, json_t *json)
{
    struct slice text = answer_text(json);
    link_send_slice(connection->link, FRAME(ANSWER, answer, MESSAGE(Answer, answer, .id = id)),
                    &text);
    slice_release(&text);
}

static void refuse(struct connection *connection, uint64_t id, const inspan_error *error)
{
    link_send(connection->link, FRAME(ANSWER, answer,
                                      MESSAGE(Answer, answer, .id = id, .code = error->code,
                                              .message = (char *)error->message)));
}

static bool handle_is_taken(const struct connection *connection, uint64_t handle)
{
    struct seat *seat;
    HASH_FIND(hh, connection->seats, &handle, sizeof handle, seat);
    return seat != NULL;
}

static void park(struct connection *connection, uint64_t id)
{
    struct parked *parked = must_alloc(1, sizeof *parked);
    parked->id = id;
    list_add(&connection->parked, &parked->node);
}

static void on_query(struct connection *connection, const Wire__Query *query)
{
    struct broker *broker = connection->broker;
    const char *request = query->request;
    inspan_error error;
    if (link_backlog(connection->link) > MOST_BACKLOG_FOR_QUERY) {
        error_set(&error, INSPAN_EBUSY, "too many answers are waiting to be read");
        refuse(connection, query->id, &error);
    } else if (strcmp(request, "status") == 0 || strcmp(request, "summary") == 0) {
        answer(connection, query->id, status_of_cluster(broker, strcmp(request, "status") == 0));
    } else if (strcmp(request, "elastic") == 0) {
        broker->elastic = true;
        answer(connection, query->id, json_object());
    } else if (strcmp(request, "topo") == 0) {
        answer(connection, query->id, status_of_topology(broker));
    } else if (strcmp(request, "wait") == 0) {
        park(connection, query->id);
    } else if (strcmp(request, "down") == 0 || strcmp(request, "drain") == 0) {
        park(connection, query->id);
        broker_stop(broker, strcmp(request, "drain") == 0);
    } else if (handle_is_taken(connection, query->id) || !keeper_query(connection, query)) {
        error_set(&error, INSPAN_EINVAL, "the broker knows no query '%s'", request);
        refuse(connection, query->id, &error);
    }
}

static bool on_job(struct connection *connection, const Wire__Job *spec, const struct slice *shared)
{
    const bool reads = job_is_read(spec);
    if (handle_is_taken(connection, spec->handle) || (!reads && !order_spec_valid(spec, shared)))
        return false;
    attach(connection);
    if (reads || spec->name[0] || spec->detached)
        keeper_open(connection, spec, shared);
    else
        attached_open(connection, spec, shared);
    return true;
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    struct connection *connection = user;
    const Wire__Frame *frame = incoming->frame;
    if (connection->greeted == (frame->body_case == WIRE__FRAME__BODY_HELLO))
        return false;
    switch (frame->body_case) {
    case WIRE__FRAME__BODY_HELLO:
        return on_hello(connection, frame->hello);
    case WIRE__FRAME__BODY_HEARTBEAT:
        if (link_backlog(connection->link) == 0)
            link_send(connection->link, FRAME(HEARTBEAT, heartbeat, MESSAGE(Heartbeat, heartbeat)));
        return true;
    case WIRE__FRAME__BODY_QUERY:
        on_query(connection, frame->query);
        return true;
    case WIRE__FRAME__BODY_JOB:
        return on_job(connection, frame->job, &incoming->attachments[0]);
    default:
        return seats_on_frame(connection, incoming);
    }
}

static void on_close(void *user, const inspan_error *error)
{
    if (error->code != INSPAN_ENOCLUSTER)
        log_warning("dropped a client: %s", error->message);
    connection_destroy(user);
}

void connection_accept(void *user, struct channel channel)
{
    static const struct link_handler handler = {on_frame, on_close};
    struct broker *broker = user;
    struct link *link;
    inspan_error error;
    if (link_open(broker->hub, channel, &link, &error) != 0) {
        log_warning("cannot take a client: %s", error.message);
        return;
    }
    if (broker->connection_count >= most_clients() + SPARE_CONNECTIONS) {
        error = too_many_clients();
        link_ignore(link);
        link_send(link,
                  FRAME(BYE, bye, MESSAGE(Bye, bye, .code = error.code, .message = error.message)));
        link_flush(link);
        link_close(link);
        return;
    }
    struct connection *connection = must_alloc(1, sizeof *connection);
    connection->broker = broker;
    connection->link = link;
    list_init(&connection->parked);
    list_add(&broker->connections, &connection->node);
    broker->connection_count++;
    link_listen(link, &handler, connection);
}

void connections_beat(struct broker *broker)
{
    const unsigned beat_ms = broker->options.silence_ms / BEATS_PER_SILENCE;
    LIST_EACH (struct connection, connection, &broker->connections, node)
        if (!connection->greeted && connection->beats++ * beat_ms >= LIMIT_AUTHENTICATE_MS)
            say_bye(connection, &(inspan_error){INSPAN_ENOCLUSTER, "no hello came in time"});
}

void connections_close(struct broker *broker)
{
    LIST_EACH (struct connection, connection, &broker->connections, node) {
        LIST_EACH (struct parked, parked, &connection->parked, node)
            answer(connection, parked->id, json_object());
        const int code = connection->greeted ? INSPAN_ESTOPPED : INSPAN_ENOCLUSTER;
        say_bye(connection, &(inspan_error){code, "the cluster was stopped"});
    }
}
