/* Runs jobs on one client of the asynchronous interface, asks for the status when they have ended,
 * and prints a summary as JSON. Exits with 99 if a promise of <inspan/async.h> is broken.
 *
 * A scenario does something to job 0 when it gets its first result:
 *   pause    pause it until all other jobs have ended
 *   cancel   cancel it
 *   close    close the client */
#include <inspan/async.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <uv.h>

#include "tests/programs/checked/content.h"
#include "tests/programs/checked/ledger.h"
#include "tests/programs/checked/require.h"
#include "tests/programs/checked/serve.h"

struct job {
    struct ledger ledger; /* first, so that the ledger's callbacks can share `user` */
    int (*check_result)(void *user, uint64_t index, inspan_bytes result);
    inspan_stream *stream; /* NULL once it has ended */
    bool waiting;          /* for on_writable */
    bool silenced;         /* paused, cancelled or closed, so no result may come */
};

static struct {
    const struct plan *plan;
    inspan_client *client; /* NULL once it is closed */
    struct job *jobs;
    int open_jobs;
    bool in_call;
    json_t *summary;
} run;

/* Wraps a call into the library, during which nothing may be called back. */
#define CALL(statement) (run.in_call = true, (statement), run.in_call = false)

static void require_outside_call(void)
{
    require(!run.in_call, "a call called back before it returned");
}

static void note_once(const char *key, json_t *value)
{
    require_outside_call();
    require(!json_object_get(run.summary, key), "a second callback for '%s'", key);
    json_object_set_new(run.summary, key, value);
}

static bool scenario_is(const char *name)
{
    return run.plan->scenario && strcmp(run.plan->scenario, name) == 0;
}

static void close_client(void)
{
    CALL(inspan_close(run.client));
    run.client = NULL;
    for (int i = 0; i < run.plan->jobs; i++)
        run.jobs[i].silenced = true;
}

static void require_refused(struct job *job, const void *data, size_t size, int expected)
{
    int code;
    CALL(code = inspan_write(job->stream, data, size));
    require(code == expected, "a write gave %d, not %d", code, expected);
}

static void require_oversize_refused(struct job *job)
{
    size_t size = INSPAN_MAX_BYTES + 1;
    void *zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(zeros != MAP_FAILED, "out of address space");
    require_refused(job, zeros, size, INSPAN_ELIMIT);
    munmap(zeros, size);
}

static void write_next(struct job *job)
{
    struct content content = content_of_package(run.plan, job->ledger.built);
    void *package = content_create(content);
    int code;
    CALL(code = inspan_write(job->stream, package, content.size));
    free(package);
    require(code == 0 || code == INSPAN_WAIT, "a write gave %d", code);
    ledger_note_built(&job->ledger, job->ledger.built);
    job->waiting = code == INSPAN_WAIT;
    if (job->waiting)
        require_refused(job, "", 1, INSPAN_EBUSY);
}

static void write_until_full(struct job *job)
{
    while (job->ledger.built < (uint64_t)run.plan->count) {
        write_next(job);
        if (job->waiting)
            return;
    }
    CALL(inspan_end(job->stream));
    require_refused(job, "", 1, INSPAN_EINVAL);
}

static void on_writable(void *user, inspan_stream *stream)
{
    struct job *job = user;
    require_outside_call();
    require(job->waiting && stream == job->stream, "on_writable came unasked");
    job->waiting = false;
    write_until_full(job);
}

static void play_scenario(struct job *job)
{
    if (scenario_is("pause") && run.open_jobs > 1) {
        CALL(inspan_pause(job->stream));
        job->silenced = true;
    } else if (scenario_is("cancel")) {
        CALL(inspan_cancel(job->stream));
        job->silenced = true;
        require_refused(job, "", 1, INSPAN_EINVAL);
    } else if (scenario_is("close")) {
        close_client();
    }
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    struct job *job = user;
    require_outside_call();
    require(job->stream && !job->silenced, "a result came that was not wanted");
    int status = job->check_result(user, index, result);
    if (job == run.jobs && job->ledger.processed == 1)
        play_scenario(job);
    return status;
}

static void on_status(void *user, const char *json, const inspan_error *error)
{
    require(!json != !error, "a query gave both or neither of an answer and an error");
    json_t *answer = error ? json_integer(error->code) : json_loads(json, 0, NULL);
    require(answer, "the status is not JSON");
    note_once("status", answer);
    close_client();
}

static void ask_for_status(void)
{
    inspan_error error;
    int code;
    CALL(code = inspan_query(run.client, "status", on_status, NULL, &error));
    if (code != 0)
        on_status(NULL, NULL, &error);
}

static void on_end(void *user, const inspan_error *error)
{
    struct job *job = user;
    require_outside_call();
    require(job->stream, "a job ended twice");
    job->stream = NULL;
    run.open_jobs--;

    json_t *summary = ledger_fini(&job->ledger, error);
    json_object_set_new(summary, "number", json_integer(job - run.jobs));
    json_array_append_new(json_object_get(run.summary, "ended"), summary);

    if (scenario_is("pause") && run.open_jobs == 1 && run.jobs->stream) {
        run.jobs->silenced = false;
        CALL(inspan_resume(run.jobs->stream));
    }
    if (run.open_jobs == 0 && run.client)
        ask_for_status();
}

static void on_connect(void *user, const inspan_error *error)
{
    note_once("connect", json_integer(error ? error->code : 0));
}

static void open_job(struct job *job)
{
    inspan_job description = ledger_init(&job->ledger, run.plan);
    job->check_result = description.process;
    description.process = process;
    inspan_stream_options options = {.on_writable = on_writable, .on_end = on_end};
    inspan_error error;
    int code;
    CALL(code = inspan_open(run.client, &description, &options, &job->stream, &error));
    require(code == 0, "cannot open a job: %s", error.message);
    /* Everything is copied, so this must not matter. */
    memset(job->ledger.shared, 0, description.shared.size);
    run.open_jobs++;
    require_oversize_refused(job);
    write_until_full(job);
}

static void connect_client(uv_loop_t *loop)
{
    inspan_client_options options = {
        .dir = run.plan->job.dir,
        .start = !run.plan->no_start,
        .on_connect = on_connect,
    };
    inspan_error error;
    int code;
    CALL(code = inspan_connect(loop, &options, &run.client, &error));
    require(code == 0, "cannot connect: %s", error.message);
}

int main(int argc, const char **argv)
{
    run.plan = plan_parse(argc, argv);
    serve(run.plan);
    signal(SIGPIPE, SIG_DFL);

    run.summary = json_pack("{s[]}", "ended");
    run.jobs = calloc(run.plan->jobs + 1, sizeof *run.jobs);
    uv_loop_t loop;
    require(run.jobs && uv_loop_init(&loop) == 0, "cannot make a loop");
    connect_client(&loop);
    for (int i = 0; i < run.plan->jobs; i++)
        open_job(&run.jobs[i]);
    if (run.plan->jobs == 0)
        ask_for_status();

    uv_run(&loop, UV_RUN_DEFAULT);
    require(!run.client && run.open_jobs == 0, "the loop ended with work left");
    require(uv_loop_close(&loop) == 0, "the client left handles on the loop");
    print_json(run.summary);
    free(run.jobs);
    return 0;
}
