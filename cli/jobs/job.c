#include "cli/jobs/job.h"

#include "cli/fields.h"
#include "cli/jobs/contact.h"
#include "common/alloc.h"
#include "common/error.h"

#include <stdlib.h>

static char *word_for(const struct session *session, const struct job *job)
{
    if (*job->reference != '/')
        return must_format("%.8s", job->reference);
    char *nearby = job_store_path(session, job->spec->name);
    const bool by_name = strcmp(nearby, job->reference) == 0 && *job->spec->name != '-';
    struct string word = {0};
    string_add_quoted(&word, by_name ? job->spec->name : job->reference);
    free(nearby);
    return string_take(&word);
}

static int read_answer(const struct session *session, const struct answer *answer, struct job *job,
                       inspan_error *error)
{
    const Wire__Answer *message = answer->message;
    job->reference = must_strdup(message->reference);
    job->spec = message->job ? must(message_copy(&message->job->base)) : NULL;
    job->status = json_loadb(answer->attachments[0].data, answer->attachments[0].size, 0, NULL);
    if (!job->status || (*job->reference == '/' && !job->spec))
        return error_set(error, INSPAN_EPROTOCOL, "cannot read the broker's answer");
    job->word = word_for(session, job);
    return job->spec && job->spec->commands
               ? command_load(BYTES(answer->attachments[1]), &job->command, error)
               : 0;
}

int job_ask(struct session *session, const char *request, const char *reference, struct job *job,
            inspan_error *error)
{
    struct answer answer;
    int code = contact_insist(session, ABOUT_JOB(session, request, reference), &answer, error);
    if (code)
        return code;
    struct job found = {0};
    code = read_answer(session, &answer, &found, error);
    answer_fini(&answer);
    job_fini(code ? &found : job);
    if (!code)
        *job = found;
    return code;
}

void job_fini(struct job *job)
{
    free(job->reference);
    free(job->word);
    json_decref(job->status);
    message_free(job->spec);
    command_destroy(job->command);
    *job = (struct job){0};
}

int job_require_kept(const struct job *job, inspan_error *error)
{
    return job->spec ? 0
                     : error_set(error, INSPAN_EINVAL,
                                 "job %s is attached: only the command that started it has its "
                                 "results; `inspan submit` and --name keep a job",
                                 job->word);
}

bool job_is(const struct job *job, const char *state)
{
    return field_is(job->status, "state", state);
}

bool state_is_active(const json_t *status)
{
    return field_is(status, "state", "waiting") || field_is(status, "state", "running") ||
           field_is(status, "state", "stopping");
}

struct tally job_tally(const struct job *job)
{
    return (struct tally){(uint64_t)field_count(job->status, "done"),
                          (uint64_t)field_count(job->status, "failed"),
                          (uint64_t)field_count(job->status, "total")};
}

uint64_t job_size(const struct job *job)
{
    return MAX(job_tally(job).total, (uint64_t)field_count(job->status, "submitted"));
}

/* The broker can be waited on only for a kept job, and then says nothing meanwhile. */
int job_await(struct session *session, struct job *job, bool progress, inspan_error *error)
{
    const bool polls = (progress && sink_start_progress(session->sink)) || !job->spec;
    int code = 0;
    while (!code && state_is_active(job->status)) {
        if (!polls || !(code = session_sleep(session, TICK_MS, error)))
            code = job_ask(session, polls ? "job" : "settled", job->reference, job, error);
        sink_show_progress(session->sink, job_tally(job));
    }
    session_drain(session);
    return code;
}
