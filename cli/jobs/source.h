/* Where a job's packages come from: the user's inputs, or the job that --after-each names. */
#pragma once

#include "cli/inputs/inputs.h"
#include "cli/jobs/flow.h"
#include "cli/jobs/job.h"

/* Zeroed, it is closed. It must not move while open. */
struct source {
    struct session *session;
    struct string package;

    struct inputs *inputs;
    uv_poll_t *poll;
    bool waiting;

    struct job *parent;
    struct flow reader;
    uint64_t count, next_look_ms;
    bool complete; /* the parent's packages were all there when the reader was opened */
};

/* Waits until the columns are known. Either way the caller ends with source_close. */
int source_open(struct source *source, struct session *session,
                const struct inputs_options *options, inspan_error *error);

/* `parent` must outlive it. It is read through whichever broker the session has by then. */
void source_inherit(struct source *source, struct session *session, struct job *parent);

/* Returns what inputs_next does. After INPUTS_WAIT, call again when the loop has woken, and at
 * least at every tick. `package` is valid until the next call. */
int source_next(struct source *source, struct bytes *package, inspan_error *error);

/* 0 if it is not known. */
uint64_t source_total(const struct source *source);

void source_close(struct source *source);
