#include "cli/jobs/portrait.h"

#include "cli/fields.h"
#include "cli/jobs/row.h"
#include "cli/jobs/verdict.h"
#include "cli/output.h"

#include <inttypes.h>
#include <unistd.h>

#define FAILURES_IN_JSON 1000

static void write_text(struct session *session, const char *text)
{
    session_write(session, STDOUT_FILENO, (struct bytes){text, strlen(text)});
}

struct listing {
    struct rows rows;
    const char *separator;
};

static int add_row(void *user, const struct report *report, struct transcript *transcript,
                   inspan_error *error)
{
    struct listing *listing = user;
    write_text(listing->rows.session, listing->separator);
    listing->separator = ",";
    return rows_add(&listing->rows, report, "", error);
}

static int print_json(struct session *session, const struct job *job, inspan_error *error)
{
    struct listing listing = {{FORMAT_JSON, job->command, .session = session}, ""};
    errand_print_status(session, job, false);
    write_text(session, ",\"failures\":[");
    const int code =
        verdict_read_failures(session, job, FAILURES_IN_JSON, add_row, &listing, error);
    write_text(session, "]}\n");
    rows_fini(&listing.rows);
    return code;
}

static void print_command(const struct job *job)
{
    struct string text = {0};
    for (size_t i = 0; job->spec && job->command && i < job->spec->n_arguments; i++) {
        string_add_text(&text, i ? " " : "");
        string_add_quoted(&text, job->spec->arguments[i]);
    }
    if (job->command && command_template(job->command)->commands)
        string_add_text(&text, "each line of --commands");
    output_line("command   %s", text.size ? text.data : field_text(job->status, "program"));
    if (job->spec)
        output_line("in        %s", job->spec->directory);
    string_fini(&text);
}

static void print_state(const struct session *session, const struct job *job)
{
    const json_t *status = job->status;
    const char *message = field_text(status, "message"), *cause = field_text(status, "waiting_for");
    const struct tally tally = job_tally(job);
    output_line("state     %s%s%s%s", field_text(status, "state"), *message ? ": " : "", message,
                session->offline && job_is(job, "stopped") ? " (no cluster is up)" : "");
    if (*cause)
        output_line(job_is(job, "held") ? "held      because %s" : "waiting   for %s", cause);
    output_line("packages  %" PRIu64 " done and %" PRIu64 " failed, of %" PRIu64 "%s", tally.done,
                tally.failed, job_size(job), tally.total || job_is(job, "done") ? "" : " so far");
    if (state_is_active(status))
        output_line("lanes     %lld", field_count(status, "lanes"));
    size_t i;
    const json_t *node;
    json_array_foreach (json_object_get(status, "set_aside"), i, node)
        output_line("not on    %s: %s", field_text(node, "host"), field_text(node, "reason"));
}

static void print_indented(void *user, const char *line)
{
    output_line("  %s", line);
}

static int print_plain(struct session *session, const struct job *job, inspan_error *error)
{
    const char *name = field_text(job->status, "name");
    output_line("job       %s%s%s%s", field_text(job->status, "id"), *name ? ", named " : "", name,
                job->spec ? "" : ", attached");
    print_command(job);
    print_state(session, job);
    struct ledger ledger = {0};
    const int code = verdict_fill_ledger(session, job, &ledger, error);
    if (ledger.failed) {
        output_line("failures");
        ledger_print(&ledger, job_tally(job).failed, print_indented, NULL);
    }
    ledger_fini(&ledger);
    char *remedy = verdict_remedy(job);
    if (remedy)
        output_line("%s", remedy);
    free(remedy);
    return code;
}

int portrait_print(const struct errand *errand, struct session *session, struct job *job)
{
    inspan_error error;
    const int code = (errand->json ? print_json : print_plain)(session, job, &error);
    return code ? session_fail(session, &error) : 0;
}
