#include "cli/jobs/ledger.h"

#include "common/alloc.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define INPUTS_BYTES 200
#define REMARK_BYTES 200

/* The start of the last line that is not empty. */
struct remark {
    char text[REMARK_BYTES + 1];
    size_t size;
    bool ended;
};

static void on_output(void *user, int fd, uint32_t number, struct bytes bytes)
{
    struct remark *remark = user;
    for (const char *at = bytes.data, *end = at + bytes.size; fd == STDERR_FILENO && at < end;
         at++) {
        const bool ends = *at == '\n' || *at == '\r';
        if (!ends && remark->ended)
            remark->size = 0;
        if (!ends && remark->size < REMARK_BYTES)
            remark->text[remark->size++] = *at;
        remark->ended = ends;
    }
    remark->text[remark->size] = '\0';
}

static void describe_inputs(const struct command *command, struct bytes package, struct string *out)
{
    const Command__Template *template = command_template(command);
    struct strings values = {0};
    package_values(package, &values);
    for (size_t i = 0; i < values.count && out->size <= INPUTS_BYTES; i++) {
        string_add_text(out, i ? " " : "");
        if (i < template->n_columns) {
            string_add_text(out, template->columns[i]);
            string_add_text(out, "=");
        }
        if (template->commands && i >= template->n_columns)
            string_add_text(out, values.items[i]);
        else
            string_add_quoted(out, values.items[i]);
    }
    strings_fini(&values);
}

static char *describe(const struct report *report, const struct command *command,
                      struct transcript *transcript)
{
    const Wire__Failure *failure = report->failure;
    struct string inputs = {0};
    if (command)
        describe_inputs(command, BYTES(report->package), &inputs);
    struct remark remark = {0};
    transcript_replay(transcript, report, MAX(report->result->chunks, 1),
                      (struct listener){on_output, &remark}, NULL);
    char attempts[40] = "";
    if (failure->attempts > 1)
        snprintf(attempts, sizeof attempts, ", after %" PRIu32 " attempts", failure->attempts);
    char *line = must_format("package %" PRIu64 "%s%.*s%s%s%s%s%s: %s%s%s", report->index,
                             inputs.size ? " (" : "", INPUTS_BYTES, inputs.size ? inputs.data : "",
                             inputs.size > INPUTS_BYTES ? "..." : "", inputs.size ? ")" : "",
                             *failure->host ? " on " : "", failure->host, attempts,
                             failure->message, remark.size ? "; it said: " : "", remark.text);
    string_fini(&inputs);
    return line;
}

static void count_cause(struct ledger *ledger, const char *message)
{
    for (size_t i = 0; i < LEDGER_CAUSES; i++) {
        if (!ledger->causes[i].message)
            ledger->causes[i].message = must_strdup(message);
        if (strcmp(ledger->causes[i].message, message) == 0) {
            ledger->causes[i].count++;
            return;
        }
    }
}

void ledger_add(struct ledger *ledger, const struct report *report, const struct command *command,
                struct transcript *transcript)
{
    if (report->unfinished)
        ledger->unfinished++;
    else if (!report->failure)
        ledger->done++;
    else if (ledger->failed++ < LEDGER_FAILURES)
        strings_add(&ledger->lines, describe(report, command, transcript));
    else
        count_cause(ledger, report->failure->message);
}

void ledger_print(const struct ledger *ledger, uint64_t failed,
                  void (*print)(void *user, const char *line), void *user)
{
    for (size_t i = 0; i < ledger->lines.count; i++)
        print(user, ledger->lines.items[i]);
    uint64_t rest = failed - MIN(failed, ledger->lines.count);
    char line[KIB];
    for (size_t i = 0; i < LEDGER_CAUSES && ledger->causes[i].message; i++) {
        snprintf(line, sizeof line, "and %" PRIu64 " more: %s", ledger->causes[i].count,
                 ledger->causes[i].message);
        print(user, line);
        rest -= MIN(rest, ledger->causes[i].count);
    }
    snprintf(line, sizeof line, "and %" PRIu64 " more", rest);
    if (rest)
        print(user, line);
}

static void say_indented(void *session, const char *line)
{
    session_say(session, "  %s", line);
}

void ledger_say(const struct ledger *ledger, struct tally tally, struct session *session)
{
    if (!tally.failed)
        return;
    const uint64_t total = MAX(tally.total, tally.done + tally.failed);
    session_say(session, "inspan: %" PRIu64 " of %" PRIu64 " package%s failed", tally.failed, total,
                total == 1 ? "" : "s");
    ledger_print(ledger, tally.failed, say_indented, session);
}

void ledger_fini(struct ledger *ledger)
{
    strings_free(&ledger->lines);
    for (size_t i = 0; i < LEDGER_CAUSES; i++)
        free(ledger->causes[i].message);
    *ledger = (struct ledger){0};
}
