#include "cli/jobs/session.h"

#include "cli/jobs/contact.h"
#include "cli/output.h"
#include "common/error.h"
#include "common/text.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LAST_WORDS_MS 200

static void on_signal(uv_signal_t *handle, int number)
{
    struct session *session = handle->data;
    if (session->signal_count++ == 0)
        session->signal = number;
    uv_stop(handle->loop);
}

static void watch_signals(struct session *session)
{
    static const int numbers[COUNT_OF(session->signals)] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        sigaction(numbers[i], NULL, &action);
        uv_signal_init(&session->events.loop, &session->signals[i]);
        session->signals[i].data = session;
        if (numbers[i] != SIGHUP || action.sa_handler != SIG_IGN) /* nohup */
            uv_signal_start(&session->signals[i], on_signal, numbers[i]);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static int status_of_halt(const struct session *session)
{
    if (session->signal)
        return 128 + session->signal;
    if (session->unread || (errno = sink_failure(session->sink)) == EPIPE)
        return 128 + SIGPIPE;
    inspan_error error;
    error_system(&error, "cannot write the output");
    return output_failure(&error);
}

int session_run(int (*body)(struct session *session, void *user), void *user)
{
    struct session session = {0};
    inspan_error error;
    if (events_init(&session.events, &error))
        return output_failure(&error);
    if (!getcwd(session.here, sizeof session.here))
        session.here[0] = '\0';
    session.sink = sink_open(&session.events.loop);
    watch_signals(&session);

    int status = body(&session, user);
    contact_close(&session);
    session_drain(&session);
    if (session_was_halted(&session))
        status = status_of_halt(&session);

    sink_close(session.sink);
    for (size_t i = 0; i < COUNT_OF(session.signals); i++)
        uv_close((uv_handle_t *)&session.signals[i], NULL);
    events_fini(&session.events);
    return status;
}

bool session_was_halted(const struct session *session)
{
    return session->signal || session->unread || sink_failure(session->sink);
}

int session_check(const struct session *session, inspan_error *error)
{
    const bool halted = session->tidying ? session->signal_count > 1 : session_was_halted(session);
    return halted ? error_set(error, INSPAN_ECANCELLED, "it was interrupted") : 0;
}

int session_wait(struct session *session, uint64_t deadline_ms, inspan_error *error)
{
    sink_flush(session->sink);
    if (!session_check(session, NULL))
        events_wait(&session->events, deadline_ms);
    return session_check(session, error);
}

int session_sleep(struct session *session, uint64_t ms, inspan_error *error)
{
    int code = 0;
    for (const uint64_t deadline_ms = now_ms() + ms; !code && now_ms() < deadline_ms;)
        code = session_wait(session, deadline_ms, error);
    return code;
}

void session_write(struct session *session, int fd, struct bytes bytes)
{
    if (session_was_halted(session))
        return;
    sink_add(session->sink, fd, bytes.data, bytes.size);
    while (sink_is_full(session->sink) && !session_was_halted(session))
        session_wait(session, NO_DEADLINE, NULL);
}

void session_say(struct session *session, const char *format, ...)
{
    char raw[4 * KIB], line[4 * sizeof raw];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_printable(line, sizeof line, raw);
    sink_end_line(session->sink);
    sink_add(session->sink, STDERR_FILENO, line, strlen(line));
    sink_add(session->sink, STDERR_FILENO, "\n", 1);
}

void session_drain(struct session *session)
{
    uint64_t deadline_ms = NO_DEADLINE;
    while (sink_flush(session->sink), !sink_is_empty(session->sink)) {
        if (session_was_halted(session) && deadline_ms == NO_DEADLINE)
            deadline_ms = now_ms() + LAST_WORDS_MS;
        if (now_ms() >= deadline_ms)
            return;
        events_wait(&session->events, deadline_ms);
    }
    sink_end_progress(session->sink);
}

int session_fail(struct session *session, const inspan_error *error)
{
    if (session_was_halted(session))
        return 1;
    sink_end_line(session->sink);
    session_drain(session);
    return output_failure(error);
}
