/* A session's link to a broker, and its questions. Opening a link closes the one before it. */
#pragma once

#include "cli/jobs/session.h"

/* Never starts a cluster. INSPAN_ENOCLUSTER if no broker answers soon. */
int contact_open(struct session *session, const char *directory, inspan_error *error);

/* Starts a cluster if none is up. */
int contact_start(struct session *session, const char *directory, inspan_error *error);

/* To a daemon of its own, which reads the stores of a cluster that is not up. */
int contact_open_offline(struct session *session, const char *directory, inspan_error *error);

/* Ends its streams without cancelling their jobs. Stores that it read offline are free again. */
void contact_close(struct session *session);

struct answer {
    Wire__Answer *message;
    struct string attachments[FRAME_ATTACHMENTS];
};

/* `answer` may be NULL; it needs answer_fini only after a success. The query is sent also if the
 * session is halted. */
int contact_ask(struct session *session, const Wire__Query *query, struct answer *answer,
                inspan_error *error);

/* The same, but it asks again while a broker that was lost is being restarted. */
int contact_insist(struct session *session, const Wire__Query *query, struct answer *answer,
                   inspan_error *error);

/* Asks about a job and ignores the answer, but waits for it despite one signal. */
void contact_tidy(struct session *session, const char *request, const char *reference);

/* Cancels and forgets a job in that way. */
void contact_discard(struct session *session, const char *reference);

void answer_fini(struct answer *answer);

/* A query about one job. */
#define ABOUT_JOB(session, what, job, ...)                                                         \
    MESSAGE(Query, query, .request = (char *)(what), .reference = (char *)(job),                   \
            .directory = (session)->here, __VA_ARGS__)
