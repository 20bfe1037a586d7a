/* A client's link to its broker: dial, perhaps start a cluster, say hello, and listen for silence.
 *
 * If the link is lost, queries fail. Jobs wait for a broker to come back, for four times as long as
 * one may be silent, and then send again what was unanswered. */
#include "libclient/client.h"

#include "common/error.h"
#include "common/spawn.h"
#include "libclient/direct.h"
#include "libclient/program.h"
#include "transport/directory.h"

#include <stdlib.h>
#include <unistd.h>

#define REDIAL_MS 100
#define MOST_STARTS 3 /* a cluster that ends by itself may do so just as it is dialled */

static void dial(inspan_client *client);

static void tell_connected(inspan_client *client, const inspan_error *error)
{
    void (*const callback)(void *, const inspan_error *) = client->options.on_connect;
    client->options.on_connect = NULL;
    if (callback)
        callback(client->options.user, error);
}

static void hang_up(inspan_client *client)
{
    dial_cancel(client->dial);
    starter_abandon(client->starter);
    link_close(client->link);
    uv_timer_stop(&client->timer);
    client->dial = NULL;
    client->starter = NULL;
    client->link = NULL;
    client->greeted = client->waiting = false;
}

static void give_up(inspan_client *client, const inspan_error *error)
{
    hang_up(client);
    client->give_up_ms = client->starts = 0;
    streams_fail(client, error);
    queries_fail(client, error);
    tell_connected(client, error);
}

static void on_redial(uv_timer_t *timer)
{
    inspan_client *client = timer->data;
    client->waiting = false;
    dial(client);
}

static void dial_later(inspan_client *client, uint64_t delay_ms)
{
    client->waiting = true;
    uv_timer_start(&client->timer, on_redial, delay_ms, 0);
}

static void on_started(void *user, const inspan_error *error)
{
    inspan_client *client = user;
    client->starter = NULL;
    if (error)
        give_up(client, error);
    else
        dial(client);
}

static void on_no_broker(inspan_client *client, const inspan_error *cause)
{
    inspan_error error = *cause;
    hang_up(client);
    if (client->give_up_ms && streams_need_broker(client)) {
        if (uv_now(client->loop) < client->give_up_ms) {
            dial_later(client, REDIAL_MS);
            queries_fail(client, &error);
            return;
        }
        error_set(&error, INSPAN_ENOCLUSTER, "lost the broker, and none came back in %g s: %s",
                  (double)(SILENCES_TO_WAIT * client->silence_ms) / 1000, cause->message);
    } else if (client->options.start && error.code == INSPAN_ENOCLUSTER &&
               client->starts++ < MOST_STARTS &&
               starter_start(client->loop, client->directory, on_started, client, &client->starter,
                             &error) == 0) {
        return;
    }
    give_up(client, &error);
}

static void on_link_closed(void *user, const inspan_error *cause)
{
    inspan_client *client = user;
    inspan_error error;
    error_set(&error, cause->code, "lost the broker of %s: %s", client->directory, cause->message);
    if (cause->code != INSPAN_ENOCLUSTER || client->adopted) {
        give_up(client, &error);
    } else if (!client->greeted) {
        on_no_broker(client, &error);
    } else {
        hang_up(client);
        if (streams_need_broker(client)) {
            client->give_up_ms = uv_now(client->loop) + SILENCES_TO_WAIT * client->silence_ms;
            dial_later(client, 0);
        }
        queries_fail(client, &error);
    }
}

static void on_beat(uv_timer_t *timer)
{
    inspan_client *client = timer->data;
    const bool needed = !client->greeted || client->streams || !list_empty(&client->queries);
    if (!needed)
        client->watch.silent_beats = 0;
    if (watch_beat(&client->watch, client->link) >= BEATS_PER_SILENCE) {
        client->starts = MOST_STARTS;
        on_link_closed(client, &(inspan_error){INSPAN_ENOCLUSTER, "it does not answer"});
    } else if (needed && client->greeted) {
        link_send(client->link, FRAME(HEARTBEAT, heartbeat, MESSAGE(Heartbeat, heartbeat)));
    }
}

static void start_beating(inspan_client *client)
{
    const uint64_t beat_ms = client->silence_ms / BEATS_PER_SILENCE + 1;
    client->watch = (struct watch){0};
    uv_timer_start(&client->timer, on_beat, beat_ms, beat_ms);
}

static void on_hello(inspan_client *client, const Wire__Hello *hello)
{
    client->greeted = true;
    client->give_up_ms = client->starts = 0;
    client->silence_ms = hello->silence_ms;
    start_beating(client);
    streams_send(client);
    queries_send(client);
    tell_connected(client, NULL);
}

static void on_bye(inspan_client *client, const Wire__Bye *bye)
{
    inspan_error error;
    error_set(&error, bye->code < 0 ? bye->code : INSPAN_EPROTOCOL, "%s", bye->message);
    if (error.code == INSPAN_ENOCLUSTER)
        on_link_closed(client, &error);
    else
        give_up(client, &error);
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    inspan_client *client = user;
    const Wire__Frame *frame = incoming->frame;
    if (frame->body_case == WIRE__FRAME__BODY_BYE) {
        on_bye(client, frame->bye);
        return true;
    }
    if (!client->greeted) {
        if (frame->body_case != WIRE__FRAME__BODY_HELLO)
            return false;
        on_hello(client, frame->hello);
        return true;
    }
    if (frame->body_case == WIRE__FRAME__BODY_ANSWER)
        return queries_on_answer(client, incoming);
    return frame->body_case == WIRE__FRAME__BODY_HEARTBEAT || streams_on_frame(client, incoming);
}

static void on_dialled(void *user, struct channel channel, const inspan_error *failure)
{
    static const struct link_handler handler = {on_frame, on_link_closed};
    inspan_client *client = user;
    client->dial = NULL;
    inspan_error error;
    if (failure) {
        on_no_broker(client, failure);
    } else if (link_open(client->hub, channel, &client->link, &error) != 0) {
        give_up(client, &error);
    } else {
        link_listen(client->link, &handler, client);
        link_send(client->link,
                  FRAME(HELLO, hello,
                        MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION,
                                .version = INSPAN_VERSION, .observer = !client->options.start)));
        start_beating(client);
    }
}

static void dial(inspan_client *client)
{
    inspan_error error = {INSPAN_ENOCLUSTER, "the broker has gone"};
    if (client->adopted ||
        dial_start(client->loop, client->directory, on_dialled, client, &client->dial, &error) != 0)
        give_up(client, &error);
}

void client_need_broker(inspan_client *client)
{
    if (!client->dial && !client->starter && !client->link && !client->waiting)
        dial_later(client, 0);
}

int inspan_connect_sized(size_t size, uv_loop_t *loop, const inspan_client_options *options,
                         inspan_client **connected, inspan_error *error)
{
    spawn_fill_standard_fds();
    inspan_client *client = calloc(1, sizeof *client);
    if (!client)
        return error_no_memory(error);
    int code = copy_sized(&client->options, sizeof client->options, options, size)
                   ? directory_find(client->options.dir, client->directory, error)
                   : error_set(error, INSPAN_EINVAL, "the options need a newer libinspan");
    if (code == 0)
        code = hub_create(loop, &client->hub, error);
    if (code != 0) {
        free(client);
        return code;
    }
    client->loop = loop;
    client->silence_ms = DEFAULT_SILENCE_MS;
    list_init(&client->queries);
    uv_timer_init(loop, &client->timer);
    client->timer.data = client;
    client_need_broker(client);
    *connected = client;
    return 0;
}

int direct_adopt(uv_loop_t *loop, int fd, inspan_client **adopted, inspan_error *error)
{
    const int code = inspan_connect(loop, NULL, adopted, error);
    if (code != 0) {
        close(fd);
        return code;
    }
    hang_up(*adopted);
    (*adopted)->adopted = true;
    on_dialled(*adopted, (struct channel){.fd = fd}, NULL);
    return 0;
}

static void on_closed(uv_handle_t *handle)
{
    inspan_client *client = handle->data;
    const inspan_error closed = {INSPAN_ECANCELLED, "the client was closed"};
    streams_abandon(client, &closed);
    queries_fail(client, &closed);
    tell_connected(client, &closed);
    hub_close(client->hub);
    free(client);
}

void inspan_close(inspan_client *client)
{
    if (!client || client->closing)
        return;
    client->closing = true;
    streams_pause(client);
    if (client->link)
        link_flush(client->link);
    hang_up(client);
    uv_close((uv_handle_t *)&client->timer, on_closed);
}
