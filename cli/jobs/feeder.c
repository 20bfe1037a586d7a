#include "cli/jobs/feeder.h"

#include "cli/jobs/contact.h"
#include "cli/jobs/row.h"
#include "cli/jobs/selection.h"
#include "common/alloc.h"
#include "common/error.h"
#include "common/text.h"

#include <inttypes.h>
#include <unistd.h>

#define REHEARSED_AT_ONCE 4096

enum {
    PASSED_OVER = INPUTS_END + 1
};

int feeder_open(struct feeder *feeder, struct recipe *recipe, struct flow *flow, bool detached,
                inspan_error *error)
{
    *feeder = (struct feeder){recipe, flow};
    recipe->terms.spec.detached = detached;
    const struct flow_options options = {
        .shared = BYTES(recipe->shared),
        .commands = true,
        .unordered = recipe->request->unordered,
        .only = recipe->request->only ? &recipe->only : NULL,
    };
    return flow_open(flow, recipe->session, &recipe->terms.spec, options, error);
}

/* Inputs are most often missing because whatever should have written them has failed. */
static int check_end(const struct recipe *recipe, uint64_t count, inspan_error *error)
{
    const struct job *old = &recipe->history.job;
    if (count == 0 && recipe->history.replaced && job_size(old) > 0)
        return error_set(error, INSPAN_EINVAL,
                         "there are no inputs, so --update would drop all of job %s; if that is "
                         "meant, use `inspan forget %s`",
                         old->word, old->word);
    return selection_check(&recipe->only, count, error);
}

/* As source_next, or PASSED_OVER for a package that --only leaves out. */
static int take(struct feeder *feeder, struct bytes *package)
{
    struct recipe *recipe = feeder->recipe;
    const struct span rest = {feeder->index, UINT64_MAX};
    const struct span wanted = recipe->request->only ? spans_first(&recipe->only, rest) : rest;
    if (span_empty(wanted))
        return INPUTS_END;
    inspan_error error;
    int code = source_next(&recipe->source, package, &error);
    if ((code == INPUTS_END && check_end(recipe, feeder->index, &error)) ||
        (code == INPUTS_READY && feeder->index >= wanted.first &&
         screen_check(&recipe->screen, recipe->session, recipe->command, feeder->index, *package,
                      &error)))
        code = error.code;
    if (code < 0)
        feeder->error = error;
    if (code != INPUTS_READY)
        return code;
    return feeder->index++ < wanted.first ? PASSED_OVER : INPUTS_READY;
}

static void finish(struct feeder *feeder)
{
    const Wire__Job *spec = &feeder->recipe->terms.spec;
    feeder->over = true;
    feeder->complete = !feeder->error.code;
    if (feeder->error.code && (spec->name || spec->detached))
        feeder->flow->error = feeder->error;
    else if (feeder->flow->stream)
        inspan_end(feeder->flow->stream);
}

/* Returns whether there is room for another. */
static bool send_package(struct feeder *feeder, struct bytes package)
{
    const uint64_t *carried = history_take(&feeder->recipe->history, feeder->index - 1, package);
    if (feeder->skipped)
        direct_skip(feeder->flow->stream, feeder->skipped);
    feeder->skipped = 0;
    feeder->carried += carried != NULL;
    const int code = flow_write(feeder->flow, package, carried);
    if (code == INSPAN_EINVAL) {
        feeder->over = true;
    } else if (code < 0) {
        error_no_memory(&feeder->error);
        finish(feeder);
    }
    return code == 0;
}

bool feeder_step(struct feeder *feeder)
{
    const uint64_t room = feeder->over ? 0 : flow_room(feeder->flow);
    for (uint64_t count = 0; count < room; count++) {
        struct bytes package;
        const int code = take(feeder, &package);
        if (code < 0 || code == INPUTS_END)
            finish(feeder);
        if (feeder->over || code == INPUTS_WAIT || !feeder->flow->stream)
            return false;
        if (code == PASSED_OVER)
            feeder->skipped++;
        else if (!send_package(feeder, package))
            return false;
    }
    return room > 0;
}

static int send_all(struct feeder *feeder, inspan_error *error)
{
    struct session *session = feeder->recipe->session;
    while (!flow_is_over(feeder->flow)) {
        const bool more = feeder_step(feeder) || flow_is_over(feeder->flow);
        if (session_wait(session, more ? 0 : now_ms() + TICK_MS, error))
            return error->code;
    }
    *error = feeder->flow->error;
    return error->code;
}

int feeder_submit(struct recipe *recipe, struct job *job, inspan_error *error)
{
    struct session *session = recipe->session;
    const char *name = recipe->request->name;
    struct flow flow;
    struct feeder feeder;
    int code = feeder_open(&feeder, recipe, &flow, true, error);
    if (!code)
        code = send_all(&feeder, error);
    char id[JOB_ID_TEXT];
    char *reference = name ? job_store_path(session, name) : must_strdup(job_id_text(id, flow.id));
    const uint64_t fresh = flow.written - feeder.carried;
    flow_close(&flow);
    if (!code)
        code = job_ask(session, "job", reference, job, error);
    else if (!name)
        contact_discard(session, reference);
    if (!code && recipe->history.replaced)
        session_say(session, "inspan: %" PRIu64 " to run; %" PRIu64 " kept from before", fresh,
                    feeder.carried);
    free(reference);
    return code;
}

static void print_command(struct rows *rows, struct string *text)
{
    if (sink_is_terminal(rows->session->sink, STDOUT_FILENO)) {
        const size_t size = 4 * text->size + 1;
        char *printable = text_printable(must(malloc(size)), size, text->data);
        string_clear(text);
        string_add_text(text, printable);
        free(printable);
    }
    string_add_text(text, "\n");
    session_write(rows->session, STDOUT_FILENO, BYTES(*text));
}

static int rehearse_one(struct feeder *feeder, struct rows *rows, struct bytes package)
{
    const uint64_t index = feeder->index - 1;
    if (history_take(&feeder->recipe->history, index, package))
        return 0;
    struct string text = {0};
    string_add_text(&text, "");
    const int code = command_describe(rows->command, index, package, &text, &feeder->error);
    if (!code && feeder->recipe->request->json)
        rows_add_plan(rows, index, package, text.data);
    else if (!code)
        print_command(rows, &text);
    string_fini(&text);
    return code;
}

int feeder_rehearse(struct recipe *recipe, inspan_error *error)
{
    struct session *session = recipe->session;
    struct feeder feeder = {recipe};
    struct rows rows = {FORMAT_JSON, recipe->command, .session = session};
    struct job *parent = &recipe->parent;
    int code = parent->reference ? job_find(session, &recipe->request->where, parent->reference,
                                            parent, &feeder.error)
                                 : 0;
    for (struct bytes package; code >= 0 && (code = take(&feeder, &package)) != INPUTS_END;) {
        if (code == INPUTS_READY)
            code = rehearse_one(&feeder, &rows, package);
        if (code == INPUTS_WAIT || (code >= 0 && feeder.index % REHEARSED_AT_ONCE == 0))
            code =
                session_wait(session, code == INPUTS_WAIT ? now_ms() + TICK_MS : 0, &feeder.error);
    }
    rows_fini(&rows);
    *error = feeder.error;
    return error->code;
}
