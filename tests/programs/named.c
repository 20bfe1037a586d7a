/* Like stream, on the asynchronous interface, with what tests of named jobs need besides. A job's
 * arguments must stay the same from run to run, so all of that comes from the environment:
 *
 *   UNCHECKED   more options, with spaces between them
 *   ALTERED     the index of a package that is one byte longer than it should be
 *   DETACHED    only submit the job
 *   TAKE_OVER   the job's */
#include <inspan/async.h>

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "tests/programs/checked/content.h"
#include "tests/programs/checked/ledger.h"
#include "tests/programs/checked/require.h"
#include "tests/programs/checked/serve.h"

#define MAX_WORDS 64

static struct {
    inspan_client *client;
    uint64_t altered;
    inspan_error error;
} run;

static const struct plan *parse(int argc, const char **argv)
{
    static const char *words[MAX_WORDS + 1];
    static char unchecked[4096];
    require(argc <= MAX_WORDS, "too many arguments");
    memcpy(words, argv, argc * sizeof *argv);
    const char *given = getenv("UNCHECKED");
    snprintf(unchecked, sizeof unchecked, "%s", given ? given : "");
    for (char *word = strtok(unchecked, " "); word; word = strtok(NULL, " ")) {
        require(argc < MAX_WORDS, "too many arguments");
        words[argc++] = word;
    }
    return plan_parse(argc, words);
}

static int write_next(struct ledger *ledger, inspan_stream *stream)
{
    struct content content = content_of_package(ledger->plan, ledger->built);
    content.size += ledger->built == run.altered;
    ledger_note_built(ledger, ledger->built);
    void *package = content_create(content);
    const int code = inspan_write(stream, package, content.size);
    free(package);
    return code;
}

static void on_writable(void *user, inspan_stream *stream)
{
    struct ledger *ledger = user;
    while (ledger->built < (uint64_t)ledger->plan->count)
        if (write_next(ledger, stream) != 0)
            return;
    inspan_end(stream);
}

static void on_end(void *user, const inspan_error *error)
{
    if (error)
        run.error = *error;
    inspan_close(run.client);
}

int main(int argc, const char **argv)
{
    const struct plan *plan = parse(argc, argv);
    serve(plan);

    const char *altered = getenv("ALTERED");
    run.altered = altered ? strtoull(altered, NULL, 10) : UINT64_MAX;
    struct ledger ledger;
    inspan_job job = ledger_init(&ledger, plan);
    job.take_over = getenv("TAKE_OVER") != NULL;
    const inspan_stream_options options = {on_writable, on_end, getenv("DETACHED") != NULL};
    const inspan_client_options where = {.dir = plan->job.dir};
    inspan_stream *stream;
    require(inspan_connect(uv_default_loop(), &where, &run.client, &run.error) == 0 &&
                inspan_open(run.client, &job, &options, &stream, &run.error) == 0,
            "%s", run.error.message);
    on_writable(&ledger, stream);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    uv_loop_close(uv_default_loop());

    /* A detached job succeeds without its results. */
    print_json(ledger_fini(&ledger, run.error.code || options.detached ? &run.error : NULL));
    return run.error.code ? inspan_exit_status(&run.error) : 0;
}
