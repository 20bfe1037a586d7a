/* Executors: the child processes that run users' code, and the pool of those that are idle. */
#pragma once

#include "proto/claims.h"
#include "transport/link.h"

struct executors;
struct executor;

struct executor_handler {
    /* It has said hello; or, with a `fault`, it is not the program that the job names. */
    void (*on_ready)(void *user, const char *fault);
    bool (*on_frame)(void *user, const struct incoming *incoming);
    /* Whole lines of its standard output and error. False stops them until executor_resume_output.
     */
    bool (*on_output)(void *user, const uint8_t *text, size_t size);
    /* After all that it sent and printed. The executor is gone when this returns. */
    void (*on_exit)(void *user, int wait_status);
};

struct executors *executors_create(struct hub *hub, unsigned most_idle);

/* Ends every executor; none may be taken. `on_closed` comes when all have been reaped. */
void executors_close(struct executors *executors, void (*on_closed)(void *user), void *user);

/* An idle executor of that program with that environment, or else a new one. */
int executor_take(struct executors *executors, const Wire__Job *spec, char *const *environment,
                  const struct executor_handler *handler, void *user, struct executor **executor,
                  inspan_error *error);

/* Both end the use of it, and no callback follows: keep it for another lane, or kill it. */
void executor_put_back(struct executor *executor);
void executor_abandon(struct executor *executor);

/* To it and its process group: SIGKILL, or if `gently` SIGTERM first. `on_exit` follows. */
void executor_kill(struct executor *executor, bool gently);

bool executor_is_ready(const struct executor *executor);
pid_t executor_pid(const struct executor *executor);
struct claims *executor_claims(const struct executor *executor);

/* Does nothing if it has died; `on_exit` will tell. */
void executor_send(struct executor *executor, Wire__Frame *frame, const struct batch *attachments);

/* Passes on all that it has printed so far, also part of a line. */
void executor_flush_output(struct executor *executor);
void executor_resume_output(struct executor *executor);
