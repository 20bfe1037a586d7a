/* inspan wait: waits for jobs to end, and says how they did. */
#include "cli/commands.h"
#include "cli/jobs/errand.h"
#include "cli/jobs/verdict.h"

static int await(const struct errand *errand, struct session *session, struct job *job)
{
    const int *no_progress = errand->user;
    return verdict_await(session, &errand->where, job, !*no_progress);
}

int wait_main(int argc, const char **argv)
{
    int no_progress = 0;
    const struct poptOption options[] = {OPTION_NO_PROGRESS(&no_progress), POPT_TABLEEND};
    struct errand errand = {
        .synopsis = "wait [OPTION...] JOB...",
        .description =
            "Waits until the jobs have stopped running, and tells what failed. The exit\n"
            "status is 0 if all succeeded, 75 if a job's cluster ended first, and else\n"
            "1. Ctrl-C leaves them running.\n\n"
            "Examples:\n"
            "  inspan wait last\n"
            "  inspan wait align count && inspan output count\n",
        .options = options,
        .several = true,
        .shows_job = true,
        .act = await,
        .user = &no_progress,
    };
    return errand_main(&errand, argc, argv);
}
