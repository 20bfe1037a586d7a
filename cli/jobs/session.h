/* One run of a subcommand about jobs: its loop, its signals, its output and its link to a broker.
 *
 * Subcommands are written as sequences that call session_wait. A signal, or output that cannot be
 * written, halts the session: every wait then returns at once, and every call that waits fails. */
#pragma once

#include "cli/events.h"
#include "cli/jobs/sink.h"
#include "libclient/direct.h"
#include "proto/command/strings.h"

#include <limits.h>

/* How often to look at what announces no changes. */
#define TICK_MS PROGRESS_PERIOD_MS

struct session {
    struct events events;
    struct sink *sink;
    char here[PATH_MAX]; /* the working directory; empty if it has gone */

    uv_signal_t signals[3];
    int signal; /* the first one */
    unsigned signal_count;
    bool unread;  /* nobody reads standard output */
    bool tidying; /* only a second signal halts it now */

    inspan_client *client;
    char directory[PATH_MAX]; /* of the cluster */
    pid_t offline;            /* the daemon that stands in for a broker, or 0 */
    bool starts, dialled;
    inspan_error refusal;
};

/* Runs `body`, which returns an exit status; a signal or a failed write overrides that. */
int session_run(int (*body)(struct session *session, void *user), void *user);

/* Returns after any callback, or at the deadline. Returns session_check's answer. */
int session_wait(struct session *session, uint64_t deadline_ms, inspan_error *error);
int session_sleep(struct session *session, uint64_t ms, inspan_error *error);

/* Fails with INSPAN_ECANCELLED if it is halted. */
int session_check(const struct session *session, inspan_error *error);

/* Whether it has ever been halted. */
bool session_was_halted(const struct session *session);

/* Waits while the reader is behind. What comes after a halt is dropped. */
void session_write(struct session *session, int fd, struct bytes bytes);

/* A line of inspan's own on standard error, made printable. It does not wait. */
void session_say(struct session *session, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Waits until all is written, but only briefly after a halt; and ends the progress bar. */
void session_drain(struct session *session);

/* Reports `error`, unless it comes of a halt, and returns the exit status. */
int session_fail(struct session *session, const inspan_error *error);
