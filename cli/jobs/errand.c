#include "cli/jobs/errand.h"

#include "cli/output.h"
#include "common/alloc.h"
#include "common/error.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void errand_print_status(struct session *session, const struct job *job, bool closed)
{
    char *text = must(json_dumps(job->status, JSON_COMPACT | OUTPUT_JSON_STYLE));
    session_write(session, STDOUT_FILENO, (struct bytes){text, strlen(text) - !closed});
    session_write(session, STDOUT_FILENO, (struct bytes){"\n", closed});
    free(text);
}

static int act_on(const struct errand *errand, struct session *session, const char *given)
{
    struct job job = {0};
    inspan_error error;
    if (job_find(session, &errand->where, given, &job, &error))
        return session_fail(session, &error);
    const int status = errand->act(errand, session, &job);
    if (errand->json && errand->shows_job)
        errand_print_status(session, &job, true);
    job_fini(&job);
    return status;
}

static int act_on_all(struct session *session, void *user)
{
    const struct errand *errand = user;
    int worst = 0;
    for (size_t i = 0; i < errand->jobs.count && !session_was_halted(session); i++) {
        const int status = act_on(errand, session, errand->jobs.items[i]);
        worst = MAX(worst, status);
    }
    return worst;
}

static int check(const struct errand *errand, const char *command, inspan_error *error)
{
    if (errand->jobs.count == 0 && !errand->act_on_none)
        return error_set(error, INSPAN_EINVAL,
                         "which job? Give an id, a name or `last`; see `inspan %s --help`",
                         command);
    if (errand->jobs.count > 1 && !errand->several)
        return error_set(error, INSPAN_EINVAL, "unexpected argument '%s'; see `inspan %s --help`",
                         errand->jobs.items[1], command);
    return errand->check ? errand->check(errand, error) : 0;
}

int errand_main(struct errand *errand, int argc, const char **argv)
{
    const struct poptOption options[] = {
        OPTION_WHEREABOUTS(&errand->where),
        OPTION_JSON(&errand->json),
        errand->options ? (struct poptOption)OPTION_GROUP(NULL, errand->options)
                        : (struct poptOption)POPT_TABLEEND,
        POPT_TABLEEND,
    };
    const struct usage usage = {errand->synopsis, errand->description, options,
                                .operands = &errand->jobs};
    inspan_error error;
    int status;
    if (options_parse(&usage, argc, argv, &status))
        status = check(errand, argv[0], &error) ? output_failure(&error)
                 : errand->jobs.count           ? session_run(act_on_all, errand)
                                                : errand->act_on_none(errand);
    options_free(&usage);
    return status;
}
