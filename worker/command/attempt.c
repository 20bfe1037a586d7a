#include "worker/command/attempt.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/spawn.h"
#include "libclient/task.h"
#include "worker/command/child.h"
#include "worker/command/draft.h"
#include "worker/command/folders.h"
#include "worker/command/follow.h"
#include "worker/command/stamps.h"
#include "worker/command/warden.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The most output that goes with a result, and with a failure, which others hold on to for longer.
 */
#define INLINE_BYTES (64 * KIB)
#define INLINE_FAILURE_BYTES (4 * KIB)

#define QUICK_US 10000 /* for a slower command, new pipes cost next to nothing */
#define SECOND_THOUGHT_NS (200 * MS_NS)

struct attempt {
    inspan_task *task;
    struct runner *runner;
    struct invocation invocation;
    struct draft draft;
    Command__Result result;
    inspan_cause cause;
    inspan_error error;
};

/* Every function here returns 0, INSPAN_ESETUP if the node is to blame, or another code. */
static int blame_node(int code)
{
    return code != 0 ? INSPAN_ESETUP : 0;
}

static int prepare(struct attempt *attempt)
{
    struct runner *runner = attempt->runner;
    const struct invocation *invocation = &attempt->invocation;
    inspan_error *error = &attempt->error;
    int code = blame_node(binary_check(&runner->binary, error));
    if (code == 0 && !runner->den.path)
        code = blame_node(den_open(&runner->den, error));
    if (code == 0 && invocation->workdir)
        code = folders_make(invocation->workdir, "for --workdir", error);
    if (code == 0 && invocation->output)
        code = draft_open(&attempt->draft, &runner->den, invocation->output, runner->capture.token,
                          error);
    return code;
}

static int explain_start(struct attempt *attempt, const struct child *child,
                         struct child_failure failure)
{
    inspan_error *error = &attempt->error;
    errno = failure.number;
    if (failure.step == CHILD_NO_PROCESS)
        return blame_node(error_system(error, "cannot make a process for %s", child->path));
    if (failure.step == CHILD_NO_DIRECTORY)
        return error_system(error, "cannot enter the directory %s for --workdir", child->directory);
    if (failure.number == E2BIG)
        return error_set(error, INSPAN_ELIMIT,
                         "the command line is too long: the system allows %d KiB for a word, and "
                         "%ld KiB for all of them with the environment",
                         32 * getpagesize() / (int)KIB, sysconf(_SC_ARG_MAX) / (long)KIB);
    const bool is_there =
        failure.number == ENOENT && !child->directory && !access(child->path, F_OK);
    errno = failure.number;
    const int code = error_system(error, "cannot start %s%s", is_there ? "the interpreter of " : "",
                                  child->path);
    return attempt->runner->binary.path ? blame_node(code) : code;
}

/* As shells and execvp do, for a script whose first line names no interpreter. */
static pid_t start_as_script(struct child child, struct child_failure *failure)
{
    struct strings arguments = {0};
    strings_add(&arguments, "sh");
    strings_add(&arguments, child.path);
    for (char *const *argument = child.arguments + 1; *argument; argument++)
        strings_add(&arguments, *argument);
    child.path = "/bin/sh";
    child.arguments = arguments.items;
    const pid_t pid = child_start(&child, failure);
    strings_fini(&arguments);
    return pid;
}

static int start_program(struct attempt *attempt, const char *path, pid_t *pid)
{
    struct runner *runner = attempt->runner;
    const struct invocation *invocation = &attempt->invocation;
    const struct pipe *pipes = runner->capture.pipes;
    const struct child child = {
        path,
        invocation->arguments.items,
        environment_for(&runner->environment, attempt->task, invocation, runner->den.temporary),
        invocation->workdir,
        attempt->draft.path ? attempt->draft.fd : pipes[COMMAND__CHUNK__STREAM__OUT].writer,
        pipes[COMMAND__CHUNK__STREAM__ERR].writer,
    };
    struct child_failure failure;
    *pid = child_start(&child, &failure);
    if (failure.number == ENOEXEC && binary_is_text(path))
        *pid = start_as_script(child, &failure);
    if (!*pid)
        return explain_start(attempt, &child, failure);
    warden_watch(*pid);
    return 0;
}

/* A relative path that the job's directory lacks is tried in the package's own. */
static int start(struct attempt *attempt, pid_t *pid)
{
    if (attempt->runner->binary.path)
        return start_program(attempt, attempt->runner->binary.path, pid);
    const char *name = attempt->invocation.arguments.items[0];
    const bool has_workdir = attempt->invocation.workdir;
    char *path = NULL;
    int code = binary_find(name, has_workdir, &path, &attempt->error);
    if (code == 0 || (has_workdir && strchr(name, '/')))
        code = start_program(attempt, path ? path : name, pid);
    free(path);
    return code;
}

/* The kernel's figure for a process is never below that of the executor that it came from. */
static bool peaked_past(const Command__Result *result, uint64_t limit)
{
    struct rusage own;
    return limit && result->peak_memory > limit && getrusage(RUSAGE_SELF, &own) == 0 &&
           result->peak_memory > (uint64_t)own.ru_maxrss * KIB;
}

/* A scheduler that ends an allocation signals all of its processes, in any order, and no package
 * is to be blamed for that. If the executor's signal comes, tidy() does not return. */
static void wait_for_own_signal(const Command__Result *result)
{
    const uint32_t signal = result->signal ? result->signal : result->exit_status - 128;
    if (signal == SIGTERM || signal == SIGKILL || signal == SIGINT || signal == SIGHUP)
        nanosleep(&(struct timespec){0, SECOND_THOUGHT_NS}, NULL);
}

static int judge(struct attempt *attempt, struct verdict verdict)
{
    Command__Result *result = &attempt->result;
    const Wire__Setup *terms = task_terms(attempt->task);
    const bool spiked = peaked_past(result, terms->memory);
    result->peak_memory = MAX(result->peak_memory, verdict.peak_memory);
    if (verdict.kind == VERDICT_TIMEOUT) {
        attempt->cause = INSPAN_CAUSE_TIMEOUT;
        return error_set(&attempt->error, INSPAN_EFAILED,
                         "it ran past its timeout of %" PRIu64 " ms", terms->timeout_ms);
    }
    if (verdict.kind == VERDICT_MEMORY || spiked) {
        attempt->cause = INSPAN_CAUSE_MEMORY;
        return error_set(&attempt->error, INSPAN_EFAILED,
                         "it used %.1f MiB of memory, past its limit of %.1f MiB; raise --mem",
                         (double)result->peak_memory / MIB, (double)terms->memory / MIB);
    }
    if (!result->signal && !result->exit_status)
        return 0;
    wait_for_own_signal(result);
    attempt->cause = result->signal ? INSPAN_CAUSE_SIGNAL : INSPAN_CAUSE_EXIT;
    char how[100];
    spawn_describe_status(how, sizeof how,
                          W_EXITCODE((int)result->exit_status, (int)result->signal));
    return error_set(&attempt->error, INSPAN_EFAILED, "it %s%s", how,
                     result->signal == SIGKILL ? ", perhaps for lack of memory" : "");
}

static int execute(struct attempt *attempt, inspan_buffer *earlier)
{
    struct runner *runner = attempt->runner;
    Command__Result *result = &attempt->result;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    result->start_us = ((uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec) / US_NS;
    const uint64_t start_ns = clock_now_ns();
    pid_t pid = 0;
    warden_lock();
    int code = prepare(attempt);
    if (code == 0)
        code = start(attempt, &pid);
    warden_unlock();
    if (code != 0)
        return code;
    result->started = true;
    follow(runner->children, pid, &runner->capture, earlier, result);
    result->wall_us = (clock_now_ns() - start_ns) / US_NS;
    return judge(attempt, warden_release());
}

/* Gives the file of --output its name, or else passes on what it holds. */
static int settle_output(struct attempt *attempt, int code)
{
    const struct draft *draft = &attempt->draft;
    const char *target = attempt->invocation.output;
    if (code == 0)
        code = draft_sync(draft, target, &attempt->error);
    if (code == 0) {
        task_confirm(attempt->task);
        warden_lock();
        code = draft_publish(draft, target, &attempt->error);
        warden_unlock();
    }
    if (code != 0 && lseek(draft->fd, 0, SEEK_SET) == 0)
        while (capture_read(&attempt->runner->capture, COMMAND__CHUNK__STREAM__OUT, draft->fd) > 0)
            continue;
    return code;
}

/* A den that cannot be renewed is left closed, for the next attempt to report. */
static void tidy(struct attempt *attempt)
{
    warden_lock();
    draft_close(&attempt->draft, &attempt->runner->den);
    den_renew(&attempt->runner->den, NULL);
    warden_unlock();
}

static int report(struct attempt *attempt, int code, inspan_buffer *out)
{
    if (code == INSPAN_ESETUP)
        return error_set(&attempt->task->error, code, "%s", attempt->error.message);
    Command__Result *result = &attempt->result;
    capture_report(&attempt->runner->capture, code ? INLINE_FAILURE_BYTES : INLINE_BYTES, result);
    if (code == 0)
        stamps_take(result, &attempt->invocation);
    uint8_t *room = inspan_reserve(out, command__result__get_packed_size(result));
    if (room)
        command__result__pack(result, room);
    stamps_free(result);
    return code ? task_fail_with(attempt->task, attempt->cause, false, attempt->error.message) : 0;
}

int attempt_run(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    struct runner *runner = inspan_task_state(task);
    struct attempt attempt = {task, runner, .result = COMMAND__RESULT__INIT,
                              .cause = INSPAN_CAUSE_ERROR};
    attempt.result.host = runner->host;
    attempt.result.attempt = inspan_task_attempt(task);
    int code = blame_node(capture_open(&runner->capture, &attempt.error));
    if (code == 0)
        code = command_expand(runner->command, inspan_task_index(task), BYTES(package),
                              &attempt.invocation, &attempt.error);
    if (code == 0)
        code = execute(&attempt, result);
    /* One that failed or took long may have handed its pipes on, as ssh does to its master. */
    capture_close(&runner->capture, code == 0 && attempt.result.wall_us < QUICK_US);
    if (attempt.draft.path && attempt.result.started)
        code = settle_output(&attempt, code);
    tidy(&attempt);
    code = report(&attempt, code, result);
    invocation_fini(&attempt.invocation);
    return code;
}
