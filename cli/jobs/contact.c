#include "cli/jobs/contact.h"

#include "cli/launch/command.h"
#include "cli/launch/record.h"
#include "cli/query.h"
#include "common/alloc.h"
#include "common/claim.h"
#include "common/error.h"
#include "common/spawn.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define RESTART_MS (SILENCES_TO_WAIT * DEFAULT_SILENCE_MS)

static void on_connect(void *user, const inspan_error *error)
{
    struct session *session = user;
    session->dialled = true;
    session->refusal = error ? *error : (inspan_error){0};
    uv_stop(&session->events.loop);
}

static void prepare(struct session *session, const char *directory, bool starts)
{
    contact_close(session);
    snprintf(session->directory, sizeof session->directory, "%s", directory);
    session->starts = starts;
    uv_update_time(&session->events.loop);
}

static int dial(struct session *session, uint64_t deadline_ms, inspan_error *error)
{
    const inspan_client_options options = {session->directory, session->starts, on_connect,
                                           session};
    int code = inspan_connect(&session->events.loop, &options, &session->client, error);
    session->dialled = false;
    while (!code && !session->dialled && now_ms() < deadline_ms)
        code = session_wait(session, deadline_ms, error);
    if (!code && !session->dialled)
        code = error_set(error, INSPAN_ENOCLUSTER, "the broker of %s does not answer",
                         session->directory);
    else if (!code && session->refusal.code)
        code = error_set(error, session->refusal.code, "%s", session->refusal.message);
    if (code)
        contact_close(session);
    return code;
}

int contact_open(struct session *session, const char *directory, inspan_error *error)
{
    prepare(session, directory, false);
    return dial(session, now_ms() + QUERY_TIMEOUT_MS, error);
}

/* One signal does not end the wait: a cluster that never saw its client would stay for long. */
int contact_start(struct session *session, const char *directory, inspan_error *error)
{
    if (session_check(session, error))
        return error->code;
    prepare(session, directory, true);
    session->tidying = true;
    const int code = dial(session, NO_DEADLINE, error);
    session->tidying = false;
    return code ? code : session_check(session, error);
}

static int spawn_offline(struct session *session, int fd, inspan_error *error)
{
    struct words command = {0};
    int code = command_add_inspand(&command, error);
    WORDS_ADD(&command, "--offline", "--dir", session->directory);
    if (!code)
        code = spawn_child(&(struct spawn){command.items[0], command.items, .fds = {fd}},
                           &session->offline, error);
    words_fini(&command);
    return code;
}

int contact_open_offline(struct session *session, const char *directory, inspan_error *error)
{
    prepare(session, directory, false);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(error, "cannot make a socket");
    const int code = spawn_offline(session, ends[1], error);
    close(ends[1]);
    if (code) {
        close(ends[0]);
        return code;
    }
    session->dialled = true;
    return direct_adopt(&session->events.loop, ends[0], &session->client, error);
}

void contact_close(struct session *session)
{
    if (session->client) {
        inspan_close(session->client);
        session->client = NULL;
        do
            events_wait(&session->events, 0);
        while (!session->dialled);
    }
    for (const uint64_t since_ms = now_ms(); session->offline &&
                                             waitpid(session->offline, NULL, WNOHANG) == 0 &&
                                             session->signal_count < 2;)
        events_wait(&session->events, now_ms() + nap_length_ms(since_ms));
    session->offline = 0;
}

/* On the heap, since whoever asked may give up before the answer comes. */
struct question {
    uv_loop_t *loop;
    bool answered, abandoned;
    struct answer answer;
    inspan_error error;
};

static void on_answer(void *user, const Wire__Answer *answer, const struct slice *attachments,
                      const inspan_error *error)
{
    struct question *question = user;
    if (question->abandoned) {
        free(question);
        return;
    }
    question->answered = true;
    uv_stop(question->loop);
    if (error) {
        question->error = *error;
        return;
    }
    question->answer.message = must(message_copy(&answer->base));
    for (size_t i = 0; i < FRAME_ATTACHMENTS; i++)
        if (attachments[i].size)
            string_add(&question->answer.attachments[i], attachments[i].data, attachments[i].size);
}

int contact_ask(struct session *session, const Wire__Query *query, struct answer *answer,
                inspan_error *error)
{
    if (!session->client)
        return error_set(error, INSPAN_ENOCLUSTER, "the link to the broker is closed");
    struct question *question = must_alloc(1, sizeof *question);
    question->loop = &session->events.loop;
    question->answered =
        direct_query(session->client, query, on_answer, question, &question->error);
    while (!question->answered)
        if (session_wait(session, NO_DEADLINE, error) && !question->answered) {
            question->abandoned = true;
            return INSPAN_ECANCELLED;
        }
    const int code = question->error.code;
    if (code)
        error_set(error, code, "%s", question->error.message);
    if (!code && answer)
        *answer = question->answer;
    else
        answer_fini(&question->answer);
    free(question);
    return code;
}

static bool may_come_back(const struct session *session)
{
    return session->client && !session->offline &&
           (session->starts || claim_is_live(session->directory, SUPERVISOR_CLAIM));
}

int contact_insist(struct session *session, const Wire__Query *query, struct answer *answer,
                   inspan_error *error)
{
    int code = contact_ask(session, query, answer, error);
    const uint64_t deadline_ms = now_ms() + RESTART_MS;
    while (code == INSPAN_ENOCLUSTER && may_come_back(session) && now_ms() < deadline_ms)
        if (!(code = session_sleep(session, TICK_MS, error)))
            code = contact_ask(session, query, answer, error);
    return code;
}

void contact_tidy(struct session *session, const char *request, const char *reference)
{
    session->tidying = true;
    contact_ask(session, ABOUT_JOB(session, request, reference), NULL, NULL);
    session->tidying = false;
}

void contact_discard(struct session *session, const char *reference)
{
    contact_tidy(session, "cancel", reference);
    contact_tidy(session, "forget", reference);
}

void answer_fini(struct answer *answer)
{
    message_free(answer->message);
    for (size_t i = 0; i < FRAME_ATTACHMENTS; i++)
        string_fini(&answer->attachments[i]);
    *answer = (struct answer){0};
}
