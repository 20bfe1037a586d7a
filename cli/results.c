/* inspan output: prints what a kept job's packages wrote. */
#include "cli/commands.h"
#include "cli/jobs/delivery.h"
#include "cli/jobs/errand.h"
#include "cli/jobs/selection.h"
#include "cli/jobs/verdict.h"
#include "common/error.h"

struct wishes {
    char *table, *only;
    int follow, failed, no_progress;
    struct spans indices;
};

static int check(const struct errand *errand, inspan_error *error)
{
    struct wishes *wishes = errand->user;
    if (wishes->table && strcmp(wishes->table, "csv") != 0)
        return error_set(error, INSPAN_EINVAL, "--table takes csv, not '%s'", wishes->table);
    if (wishes->table && errand->json)
        return error_set(error, INSPAN_EINVAL, "--table and --json do not go together");
    return wishes->only ? selection_parse(wishes->only, &wishes->indices, error) : 0;
}

static int print(const struct errand *errand, struct session *session, struct job *job)
{
    const struct wishes *wishes = errand->user;
    struct delivery delivery = {
        .format = errand->json    ? FORMAT_JSON
                  : wishes->table ? FORMAT_CSV
                                  : FORMAT_PLAIN,
        .liveness = wishes->follow && !wishes->failed ? LIVE_ALWAYS : LIVE_NEVER,
        .progress = wishes->follow && !wishes->no_progress,
        .only = wishes->only ? &wishes->indices : NULL,
        .only_failed = wishes->failed,
    };
    const bool follows = wishes->follow && state_is_active(job->status);
    inspan_error error;
    int status = 0;
    const bool counted = job_tally(job).total || job_is(job, "done");
    if (job_require_kept(job, &error) ||
        (counted && selection_check(&wishes->indices, job_size(job), &error)) ||
        delivery_read(&delivery, session, job, follows, &error))
        status = session_fail(session, &error);
    else if (!wishes->only || delivery.ledger.failed || delivery.ledger.unfinished)
        status = verdict_say(session, job, &delivery.ledger);
    delivery_fini(&delivery);
    return status;
}

int output_main(int argc, const char **argv)
{
    struct wishes wishes = {0};
    const struct poptOption options[] = {
        OPTION_FLAG("follow", &wishes.follow, "print it as it is written, until the job ends"),
        OPTION_TEXT("table", &wishes.table, "FORMAT", "csv: each input with its status and output"),
        OPTION_FLAG("failed", &wishes.failed, "only the packages that failed"),
        OPTION_TEXT("only", &wishes.only, "INDICES", "only these packages, as in 3,7,9-12"),
        OPTION_NO_PROGRESS(&wishes.no_progress),
        POPT_TABLEEND,
    };
    struct errand errand = {
        .synopsis = "output [OPTION...] JOB",
        .description = "Prints the output of a kept job's finished packages, in the order of the\n"
                       "inputs. It needs no cluster. The exit status is that of `inspan wait`, or\n"
                       "75 while the job is still running.\n\n"
                       "Examples:\n"
                       "  inspan output last --follow\n"
                       "  inspan output fits --table csv > results.csv\n"
                       "  inspan output fits --failed --json | jq -r .stderr\n",
        .options = options,
        .check = check,
        .act = print,
        .user = &wishes,
    };
    const int status = errand_main(&errand, argc, argv);
    spans_clear(&wishes.indices);
    return status;
}
