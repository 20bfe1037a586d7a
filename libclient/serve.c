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

/* What the worker has asked for. It is done outside the loop, so that user code may run the loop.
 */
struct instruction {
    Wire__Frame__BodyCase kind;
    Wire__Setup *setup;
    Wire__Run run;
    struct batch batch; /* for a setup, its data is the shared data */
};

struct executor {
    inspan_program program;
    int (*work)(inspan_task *, inspan_bytes, inspan_buffer *); /* NULL unless it is set up */
    struct link *link;
    struct claims *claims;
    inspan_task task;
    inspan_buffer results;
    uint64_t mark_ns; /* time since then belongs to the results not yet sent */
    struct instruction instructions[CLAIM_SLOTS];
    unsigned instruction_count;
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
    inspan_task *task = &executor->task;
    Wire__Done *done =
        MESSAGE(Done, done, .code = task->error.code, .cause = task->cause, .killed = task->killed);
    if (task->error.code != 0)
        done->message = task->error.message;
    if (task->cause)
        done->detail =
            (ProtobufCBinaryData){buffer_item_size(&executor->results), executor->results.item};
    fflush(NULL);
    link_send(executor->link, FRAME(DONE, done, done));
    link_flush(executor->link);
    buffer_discard(&executor->results);
    task->error.code = 0;
    task->cause = 0;
    task->killed = false;
}

static void explain(inspan_task *task, const char *callback, int returned)
{
    if (returned == 0)
        task->error.code = 0;
    else if (task->error.code == 0)
        error_set(&task->error, INSPAN_EFAILED, "%s returned %d", callback, returned);
}

static void forget_job(struct executor *executor)
{
    executor->work = NULL;
    slice_release(&executor->task.shared);
    message_free(executor->task.terms);
    executor->task.terms = NULL;
}

static void set_up(struct executor *executor, const struct instruction *instruction)
{
    const inspan_program *program = &executor->program;
    inspan_task *task = &executor->task;
    task->terms = instruction->setup;
    task->shared = slice_ref(&instruction->batch.data);
    task->state = NULL;
    task->index = task->attempt = 0;
    /* The built-in executor has its commands' descendants to end first. */
    prctl(PR_SET_PDEATHSIG, task->terms->commands ? SIGTERM : SIGKILL);
    executor->work = task->terms->gpus && program->work_gpu ? program->work_gpu : program->work;
    if (!executor->work)
        error_set(&task->error, INSPAN_EINVAL, "the program has no `work` for a CPU lane");
    else if (program->setup)
        explain(task, "setup", program->setup(task, &task->state));
    if (task->error.code != 0)
        forget_job(executor);
}

static void tear_down(struct executor *executor)
{
    if (executor->work && executor->program.teardown)
        executor->program.teardown(&executor->task, executor->task.state);
    executor->task.error.code = 0;
    forget_job(executor);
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
            if (task->error.code != 0)
                return;
        }
        bytes += buffer_item_size(results);
        buffer_commit(results);
    }
}

static void run(struct executor *executor, const struct instruction *instruction)
{
    executor->task.attempt = instruction->run.attempt;
    executor->task.chunks = 0;
    executor->results.first = instruction->batch.first;
    executor->mark_ns = clock_now_ns();
    work_batch(executor, &instruction->batch, &executor->claims->slots[instruction->run.slot]);
    buffer_send(&executor->results);
}

static void obey(struct executor *executor)
{
    struct instruction instruction = executor->instructions[0];
    memmove(executor->instructions, executor->instructions + 1,
            --executor->instruction_count * sizeof instruction);
    if (instruction.kind == WIRE__FRAME__BODY_SETUP)
        set_up(executor, &instruction);
    else if (instruction.kind == WIRE__FRAME__BODY_RUN)
        run(executor, &instruction);
    else
        tear_down(executor);
    batch_release(&instruction.batch);
    send_done(executor);
}

static bool queue_instruction(struct executor *executor, const struct incoming *incoming)
{
    const Wire__Frame *frame = incoming->frame;
    struct instruction instruction = {frame->body_case};
    if (executor->instruction_count == COUNT_OF(executor->instructions))
        return false;
    if (instruction.kind == WIRE__FRAME__BODY_SETUP) {
        if (!(instruction.setup = message_copy(&frame->setup->base)))
            return false;
        instruction.batch.data = slice_ref(&incoming->attachments[0]);
    } else if (instruction.kind == WIRE__FRAME__BODY_RUN) {
        instruction.run = *frame->run;
        if (!executor->work || frame->run->slot >= CLAIM_SLOTS ||
            !incoming_batch(incoming, frame->run->first, frame->run->count, &instruction.batch))
            return false;
    }
    executor->instructions[executor->instruction_count++] = instruction;
    return true;
}

static void greet(struct executor *executor)
{
    uint8_t digest[DIGEST_BYTES];
    const size_t size = program_digest(digest, NULL) == 0 ? sizeof digest : 0;
    link_send(executor->link,
              FRAME(HELLO, hello,
                    MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION, .version = INSPAN_VERSION,
                            .program_digest = {size, digest}, .libraries = program_libraries())));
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
    case WIRE__FRAME__BODY_RUN:
    case WIRE__FRAME__BODY_TEARDOWN:
        return queue_instruction(executor, incoming);
    case WIRE__FRAME__BODY_PRINT_CREDIT:
    case WIRE__FRAME__BODY_CONFIRM:
        return executor->task.unanswered-- > 0;
    default:
        return false;
    }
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
    executor->task.loop = loop;
    executor->task.link = executor->link;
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
    if (attach(&executor, &loop, &error) != 0) {
        fprintf(stderr, "inspan: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
    for (;;) {
        uv_run(&loop, UV_RUN_ONCE);
        while (executor.instruction_count > 0)
            obey(&executor);
    }
}
