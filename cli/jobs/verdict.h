/* How a job has ended, told to the user. */
#pragma once

#include "cli/jobs/job.h"
#include "cli/jobs/ledger.h"

/* Gives `on_failure` the first `most` failures of a kept job. */
int verdict_read_failures(struct session *session, const struct job *job, uint64_t most,
                          int (*on_failure)(void *user, const struct report *report,
                                            struct transcript *transcript, inspan_error *error),
                          void *user, inspan_error *error);

/* As many of them as a ledger shows. */
int verdict_fill_ledger(struct session *session, const struct job *job, struct ledger *ledger,
                        inspan_error *error);

/* Says on standard error what failed or is left. Returns the exit status. */
int verdict_tell(struct session *session, const struct job *job, const struct ledger *ledger);

/* What to do about that, for the caller to free; or NULL. */
char *verdict_remedy(const struct job *job);

/* Both. */
int verdict_say(struct session *session, const struct job *job, const struct ledger *ledger);

/* Waits for a job that has been found, and then does the same. It finds the job again if its
 * cluster ends meanwhile. */
int verdict_await(struct session *session, const struct whereabouts *where, struct job *job,
                  bool progress);
