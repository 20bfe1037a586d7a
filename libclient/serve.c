/* The executor: runs the user's callbacks for its worker, for one job after another. It ends when
 * the worker closes the link or dies. This is the one place where the library exits. */
#include "common/clock.h"
#include "common/error.h"
#include "libclient/program.h"
#include "libclient/task.h"
#include "proto/claims.h"
#include "transport/link.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A batch ends early at this many bytes of results, and the worker gives the rest back. */
#define RESULT_BYTES_PER_RUN (4 * MIB)

struct executor {
    inspan_program program;
    int (*work)(inspan_task *, inspan_bytes, inspan_buffer *); /* NULL unless it is set up */
    struct link *link;
    struct claims *claims;
    inspan_task task;
    inspan_buffer results;
    uint64_t mark_ns; /* time since then belongs to the results not yet sent */
};

static void on_results(void *user, struct batch batch)
{
    struct executor *executor = user;
    const uint64_t now_ns = clock_now_ns();
    Wire__Results *results = MESSAGE(Results, results, .first = batch.first, .count = batch.count,
                                     .busy_ns = now_ns - executor->mark_ns);
    link_send_batch(executor->link, FRAME(RESULTS, results, results), &batch);
    batch_release(&batch);
    executor->mark_ns = now_ns;
}

/* Leaves at once, since the next batch may take long, or crash. */
static void send_done(struct executor *executor)
{
    inspan_error *error = &executor->task.error;
    fflush(NULL);
    link_send(executor->link, FRAME(DONE, done,
                                    MESSAGE(Done, done, .code = error->code,
                                            .message = error->code ? error->message : NULL)));
    link_flush(executor->link);
    error->code = 0;
}

static void explain(inspan_task *task, const char *callback, int returned)
{
    if (returned == 0)
        task->error.code = 0;
    else if (task->error.code == 0)
        error_set(&task->error, INSPAN_EFAILED, "%s returned %d", callback, returned);
}

static void set_up(struct executor *executor, const Wire__Setup *setup, const struct slice *shared)
{
    const inspan_program *program = &executor->program;
    inspan_task *task = &executor->task;
    *task = (inspan_task){.cores = setup->cores,
                          .gpus = setup->gpus,
                          .variant = setup->variant,
                          .shared = slice_ref(shared)};
    executor->work = task->gpus && program->work_gpu ? program->work_gpu : program->work;
    if (!executor->work)
        error_set(&task->error, INSPAN_EINVAL, "the program has no `work` for a CPU lane");
    else if (program->setup)
        explain(task, "setup", program->setup(task, &task->state));
    if (task->error.code != 0) {
        executor->work = NULL;
        slice_release(&task->shared);
    }
}

static void tear_down(struct executor *executor)
{
    if (executor->program.teardown)
        executor->program.teardown(&executor->task, executor->task.state);
    executor->task.error.code = 0;
    executor->work = NULL;
    slice_release(&executor->task.shared);
}

static void work_batch(struct executor *executor, const struct batch *batch,
                       struct claim_slot *slot)
{
    inspan_task *task = &executor->task;
    inspan_buffer *results = &executor->results;
    struct batch_reader reader = batch_read(batch);
    size_t bytes = 0;
    for (task->index = batch->first; bytes < RESULT_BYTES_PER_RUN && slot_claim(slot);
         task->index++) {
        inspan_bytes package;
        package.data = batch_next(&reader, &package.size);
        const int returned = executor->work(task, package, results);
        if (UNLIKELY(returned | results->failure | task->error.code)) {
            explain(task, "work", returned);
            if (results->failure)
                buffer_error(results, "the result of package", &task->error);
            if (task->error.code != 0) {
                buffer_discard(results);
                return;
            }
        }
        bytes += buffer_item_size(results);
        buffer_commit(results);
    }
}

static bool run(struct executor *executor, const Wire__Run *order, const struct incoming *incoming)
{
    struct batch batch;
    if (!executor->work || order->slot >= CLAIM_SLOTS ||
        !incoming_batch(incoming, order->first, order->count, &batch))
        return false;
    executor->task.attempt = order->attempt;
    executor->results.first = batch.first;
    executor->mark_ns = clock_now_ns();
    work_batch(executor, &batch, &executor->claims->slots[order->slot]);
    buffer_send(&executor->results);
    batch_release(&batch);
    return true;
}

static void greet(struct executor *executor)
{
    uint8_t digest[DIGEST_BYTES];
    const size_t size = program_digest(digest, NULL) == 0 ? sizeof digest : 0;
    link_send(executor->link,
              FRAME(HELLO, hello,
                    MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION, .version = INSPAN_VERSION,
                            .program_digest = {size, digest})));
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    struct executor *executor = user;
    const Wire__Frame *frame = incoming->frame;
    switch (frame->body_case) {
    case WIRE__FRAME__BODY_HELLO:
        greet(executor);
        return true;
    case WIRE__FRAME__BODY_SETUP:
        set_up(executor, frame->setup, &incoming->attachments[0]);
        break;
    case WIRE__FRAME__BODY_RUN:
        if (!run(executor, frame->run, incoming))
            return false;
        break;
    case WIRE__FRAME__BODY_TEARDOWN:
        tear_down(executor);
        break;
    default:
        return false;
    }
    send_done(executor);
    return true;
}

static void on_close(void *user, const inspan_error *error)
{
    if (error->code != INSPAN_ENOCLUSTER)
        fprintf(stderr, "inspan: the executor lost its worker: %s\n", error->message);
    exit(error->code == INSPAN_ENOCLUSTER ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int attach(struct executor *executor, uv_loop_t *loop, inspan_error *error)
{
    static const struct link_handler handler = {on_frame, on_close};
    executor->claims = mmap(NULL, sizeof *executor->claims, PROT_READ | PROT_WRITE, MAP_SHARED,
                            EXECUTOR_CLAIMS_FD, 0);
    if (executor->claims == MAP_FAILED || fcntl(EXECUTOR_SOCKET_FD, F_SETFD, FD_CLOEXEC) != 0)
        return error_system(error, EXECUTOR_VARIABLE " is set, but no worker started this program");
    close(EXECUTOR_CLAIMS_FD);
    if (uv_loop_init(loop) != 0)
        return error_system(error, "cannot make an event loop");
    struct hub *hub;
    int code = hub_create(loop, &hub, error);
    if (code == 0)
        code = link_open(hub, (struct channel){.fd = EXECUTOR_SOCKET_FD}, &executor->link, error);
    if (code != 0)
        return code;
    link_listen(executor->link, &handler, executor);
    return buffer_init(&executor->results, hub, on_results, executor) ? error_no_memory(error) : 0;
}

void inspan_serve_sized(const inspan_program *program, size_t size)
{
    struct executor executor = {0};
    copy_sized(&executor.program, sizeof executor.program, program, size);
    program_note(&executor.program);
    if (!getenv(EXECUTOR_VARIABLE))
        return;
    unsetenv(EXECUTOR_VARIABLE);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* What was printed just before a crash is what the user most wants to see. */
    fflush(stdout);
    setvbuf(stdout, NULL, _IONBF, 0);

    uv_loop_t loop;
    inspan_error error;
    if (attach(&executor, &loop, &error) == 0)
        uv_run(&loop, UV_RUN_DEFAULT);
    else
        fprintf(stderr, "inspan: %s\n", error.message);
    exit(EXIT_FAILURE);
}
