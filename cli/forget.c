/* inspan forget: removes kept jobs. */
#include "cli/commands.h"
#include "cli/jobs/errand.h"

static int forget(const struct errand *errand, struct session *session, struct job *job)
{
    inspan_error error;
    if (job_require_kept(job, &error) || job_ask(session, "forget", job->reference, job, &error))
        return session_fail(session, &error);
    return 0;
}

int forget_main(int argc, const char **argv)
{
    struct errand errand = {
        .synopsis = "forget [OPTION...] JOB...",
        .description =
            "Removes kept jobs with their inputs and output, and gives their space back.\n"
            "Files that the commands wrote stay. A running job must be cancelled first.\n\n"
            "Example:\n"
            "  inspan forget fits\n",
        .several = true,
        .shows_job = true,
        .act = forget,
        .where.changes = true,
    };
    return errand_main(&errand, argc, argv);
}
