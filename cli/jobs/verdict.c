#include "cli/jobs/verdict.h"

#include "cli/fields.h"
#include "common/alloc.h"

#include <inttypes.h>
#include <sysexits.h>

/* By cause; each has to be read from the store. */
#define FAILURES_COUNTED 1000

int verdict_read_failures(struct session *session, const struct job *job, uint64_t most,
                          int (*on_failure)(void *user, const struct report *report,
                                            struct transcript *transcript, inspan_error *error),
                          void *user, inspan_error *error)
{
    if (!job->spec || !job_tally(job).failed)
        return 0;
    struct flow flow;
    struct transcript transcript = {&flow, job->reference};
    int code = flow_read(&flow, session, job->reference, job->command,
                         WIRE__ACCESS__ACCESS_READ_FAILURES, 0, error);
    for (uint64_t count = 0; !code && count < most; count++) {
        const struct report *report = flow_await(&flow, error);
        if (!report) {
            code = error->code;
            break;
        }
        if (report->failure)
            code = on_failure(user, report, &transcript, error);
    }
    transcript_fini(&transcript);
    flow_close(&flow);
    return code;
}

struct filling {
    struct ledger *ledger;
    const struct command *command;
};

static int add_to_ledger(void *user, const struct report *report, struct transcript *transcript,
                         inspan_error *error)
{
    const struct filling *filling = user;
    ledger_add(filling->ledger, report, filling->command, transcript);
    return 0;
}

int verdict_fill_ledger(struct session *session, const struct job *job, struct ledger *ledger,
                        inspan_error *error)
{
    return verdict_read_failures(session, job, FAILURES_COUNTED, add_to_ledger,
                                 &(struct filling){ledger, job->command}, error);
}

static void say_state(struct session *session, const struct job *job, const char *how,
                      const char *why)
{
    session_say(session, "inspan: job %s %s, with %" PRIu64 " of %" PRIu64 " done%s%s", job->word,
                how, job_tally(job).done, job_size(job), *why ? ": " : "", why);
}

static bool has_work_left(const struct job *job)
{
    const struct tally tally = job_tally(job);
    return !job_is(job, "done") && (!tally.total || tally.done + tally.failed < tally.total);
}

int verdict_tell(struct session *session, const struct job *job, const struct ledger *ledger)
{
    const char *message = field_text(job->status, "message");
    session_drain(session);
    ledger_say(ledger, job_tally(job), session);
    if (state_is_active(job->status))
        say_state(session, job, "has not finished", "");
    else if (job_is(job, "held"))
        say_state(session, job, "is held", field_text(job->status, "waiting_for"));
    else if (job_is(job, "cancelled"))
        say_state(session, job, "was cancelled", "");
    else if (job_is(job, "stopped"))
        say_state(session, job, "has stopped", message);
    else if (has_work_left(job) || *message)
        say_state(session, job, "ended early", message);
    if (state_is_active(job->status) || job_is(job, "stopped"))
        return EX_TEMPFAIL;
    return !job_is(job, "done");
}

char *verdict_remedy(const struct job *job)
{
    const bool failed = job_tally(job).failed > 0, left = has_work_left(job);
    if (!job->spec || state_is_active(job->status) || (!failed && !left))
        return NULL;
    if (job_is(job, "held"))
        return must_strdup("it goes on by itself once that job has succeeded");
    if (!job_tally(job).total && *job->spec->name)
        return must_strdup("the command that started it resumes it");
    return must_format("to run %s: inspan retry %s",
                       !left    ? "just those again"
                       : failed ? "those and the rest"
                                : "the rest",
                       job->word);
}

int verdict_say(struct session *session, const struct job *job, const struct ledger *ledger)
{
    const int status = verdict_tell(session, job, ledger);
    char *remedy = verdict_remedy(job);
    if (remedy)
        session_say(session, "inspan: %s", remedy);
    free(remedy);
    return status;
}

int verdict_await(struct session *session, const struct whereabouts *where, struct job *job,
                  bool progress)
{
    inspan_error error;
    int code;
    while ((code = job_await(session, job, progress, &error)) == INSPAN_ENOCLUSTER ||
           code == INSPAN_ESTOPPED)
        if (!job->spec || (code = job_find(session, where, job->reference, job, &error)))
            break;
    struct ledger ledger = {0};
    if (!code)
        code = verdict_fill_ledger(session, job, &ledger, &error);
    const int status = code ? session_fail(session, &error) : verdict_say(session, job, &ledger);
    ledger_fini(&ledger);
    return status;
}
