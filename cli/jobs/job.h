/* A job that exists already: finding whoever can answer for it, and what they say. */
#pragma once

#include "cli/jobs/session.h"
#include "cli/options.h"
#include "proto/command/command.h"

#include <jansson.h>

#define STORE_SUFFIX ".inspan"

/* Zeroed, it is none. */
struct job {
    char *reference; /* always means this job */
    char *word;      /* what the user would type for it */
    json_t *status;
    Wire__Job *spec;         /* NULL if it is attached */
    struct command *command; /* NULL unless it is a kept job of commands */
};

/* Asks the session's broker; `request` is one that is answered with the job's status. Replaces
 * `job`, into which `reference` may point, only on success. */
int job_ask(struct session *session, const char *request, const char *reference, struct job *job,
            inspan_error *error);
void job_fini(struct job *job);

/* Fails, saying so, for an attached job. */
int job_require_kept(const struct job *job, inspan_error *error);

bool job_is(const struct job *job, const char *state);
bool state_is_active(const json_t *status);
struct tally job_tally(const struct job *job);

/* Its total if that is known, else how many packages it has been sent. */
uint64_t job_size(const struct job *job);

/* Until it has stopped running; with `progress`, under a bar. */
int job_await(struct session *session, struct job *job, bool progress, inspan_error *error);

/* ---- locate.c ---- */

struct whereabouts {
    char *directory; /* --dir */
    int take_over;
    bool changes; /* the job will be changed, so a stopped cluster's list of jobs is needed too */
};

#define OPTION_WHEREABOUTS(where)                                                                  \
    OPTION_DIR(&(where)->directory),                                                               \
        OPTION_FLAG("take-over", &(where)->take_over, "the last owner of the job's store is gone")

/* Where the job of that name lies, or would. The caller frees it. */
char *job_store_path(const struct session *session, const char *name);

/* The store that a name or a path stands for, for the caller to free; NULL if there is none. */
char *job_resolve(const struct session *session, const char *given);

/* Connects the session to the cluster that has the job open, else to the user's own, else to the
 * only one that is up, else to an offline daemon; and asks. It never starts a cluster. */
int job_find(struct session *session, const struct whereabouts *where, const char *given,
             struct job *job, inspan_error *error);
