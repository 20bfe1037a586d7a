/* inspan retry: runs again what failed in a kept job, and what never ran. */
#include "cli/commands.h"
#include "cli/jobs/contact.h"
#include "cli/jobs/errand.h"
#include "cli/jobs/recipe.h"
#include "cli/jobs/verdict.h"

#include <unistd.h>

struct wishes {
    struct terms_options terms;
    int wait, environment, local, no_progress;
};

static int check(const struct errand *errand, inspan_error *error)
{
    const struct wishes *wishes = errand->user;
    struct terms terms;
    return terms_parse(&wishes->terms, NULL, &terms, error);
}

/* The cluster that answered for the job runs it, unless the user names another. */
static int connect_for(const struct errand *errand, struct session *session, inspan_error *error)
{
    const struct wishes *wishes = errand->user;
    if (!session->offline && !errand->where.directory &&
        (wishes->wait || !ends_with_allocation(session->directory)))
        return 0;
    return connect_to_compute(session, &errand->where, wishes->local, wishes->wait,
                              "`inspan retry --wait`", error);
}

static int start_again(const struct errand *errand, struct session *session, struct job *job,
                       inspan_error *error)
{
    const struct wishes *wishes = errand->user;
    struct terms terms;
    if (terms_parse(&wishes->terms, job->spec, &terms, error) ||
        connect_for(errand, session, error))
        return error->code;
    terms.spec.environment = environ;
    terms.spec.n_environment = wishes->environment ? options_count(environ) : 0;
    const Wire__Query *query = ABOUT_JOB(session, "retry", job->reference, .changes = &terms.spec);
    int code = contact_ask(session, query, NULL, error);
    if (code == INSPAN_EBUSY && job_is(job, "stopped")) {
        /* The new cluster has resumed it, on its old terms and without its failures. */
        contact_tidy(session, "cancel", job->reference);
        code = contact_ask(session, query, NULL, error);
    }
    return code ? code : job_ask(session, "job", job->reference, job, error);
}

static int retry(const struct errand *errand, struct session *session, struct job *job)
{
    const struct wishes *wishes = errand->user;
    inspan_error error;
    if (job->spec && job_is(job, "done") && !job_tally(job).failed) {
        session_say(session, "inspan: job %s has succeeded, so there is nothing to run", job->word);
        return 0;
    }
    if (job_require_kept(job, &error) || start_again(errand, session, job, &error))
        return session_fail(session, &error);
    if (wishes->wait || job_is(job, "held"))
        return verdict_await(session, &errand->where, job, !wishes->no_progress);
    if (!errand->json)
        session_say(session, "inspan: job %s is started again; `inspan wait %s` awaits its end",
                    job->word, job->word);
    return 0;
}

int retry_main(int argc, const char **argv)
{
    struct wishes wishes = {0};
    const struct poptOption options[] = {
        OPTION_FLAG("wait", &wishes.wait, "stay until the job ends, as `inspan wait` does"),
        OPTION_NO_PROGRESS(&wishes.no_progress),
        OPTION_FLAG("environment", &wishes.environment,
                    "use this environment, not the submitter's"),
        OPTION_LOCAL(&wishes.local),
        OPTION_TERMS(&wishes.terms),
        POPT_TABLEEND,
    };
    struct errand errand = {
        .synopsis = "retry [OPTION...] JOB",
        .description =
            "Runs again the packages of a kept job that failed or never ran, and keeps\n"
            "the others' results. The program may have been mended meanwhile. Needs and\n"
            "limits that are not given stay as they were.\n\n"
            "Examples:\n"
            "  inspan retry last\n"
            "  inspan retry fits --mem 16G --timeout 2h --wait\n",
        .options = options,
        .shows_job = true,
        .check = check,
        .act = retry,
        .user = &wishes,
    };
    return errand_main(&errand, argc, argv);
}
