/* inspan cancel: stops jobs. */
#include "cli/commands.h"
#include "cli/jobs/errand.h"

static int cancel(const struct errand *errand, struct session *session, struct job *job)
{
    inspan_error error;
    if (job_ask(session, "cancel", job->reference, job, &error))
        return session_fail(session, &error);
    /* An attached job is answered for at once, and a cluster that was started for it ends with it.
     */
    job_await(session, job, false, NULL);
    return 0;
}

int cancel_main(int argc, const char **argv)
{
    struct errand errand = {
        .synopsis = "cancel [OPTION...] JOB...",
        .description =
            "Stops the jobs, and returns when none of their commands is running. Those\n"
            "get SIGTERM, and SIGKILL a few seconds later. A kept job keeps its results,\n"
            "and `inspan retry` runs the rest.\n\n"
            "Example:\n"
            "  inspan cancel last\n",
        .several = true,
        .shows_job = true,
        .act = cancel,
        .where.changes = true,
    };
    return errand_main(&errand, argc, argv);
}
