/* inspan-executor: the program that works the packages of `inspan run` and `inspan submit`. */
#include "common/error.h"
#include "worker/command/attempt.h"
#include "worker/command/follow.h"
#include "worker/command/warden.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* The worker raises its own soft limit, perhaps to a billion; and some programs begin by closing
 * every descriptor up to theirs. */
#define MOST_OPEN_FILES 16384

/* An executor serves one lane at a time. */
static struct runner runner;

static void close_den(void)
{
    den_close(&runner.den);
}

static void tear_down(inspan_task *task, void *state)
{
    warden_set_limits((struct limits){0});
    warden_lock();
    close_den();
    warden_unlock();
    environment_fini(&runner.environment);
    capture_fini(&runner.capture);
    command_destroy(runner.command);
    free(runner.binary.path);
    runner.binary = (struct binary){0};
    runner.command = NULL;
}

static int find_program(const Wire__Setup *terms, bool has_workdir, inspan_error *error)
{
    const char *name = command_program(runner.command);
    const bool maybe_in_workdir = name && has_workdir && *name != '/' && strchr(name, '/');
    if (!name || (maybe_in_workdir && access(name, F_OK) != 0))
        return 0;
    const int code = binary_find(name, has_workdir, &runner.binary.path, error);
    if (code != 0 || terms->program_digest.len != DIGEST_BYTES)
        return code;
    binary_expect(&runner.binary, terms->program_digest.data);
    return binary_check(&runner.binary, error);
}

static int load(inspan_task *task, inspan_error *error)
{
    int code = capture_init(&runner.capture, task, error);
    if (code == 0)
        code = command_load(BYTES(inspan_task_shared(task)), &runner.command, error);
    const bool has_workdir = code == 0 && *command_template(runner.command)->workdir;
    environment_init(&runner.environment, task, has_workdir);
    return code != 0 ? code : find_program(task_terms(task), has_workdir, error);
}

static int set_up(inspan_task *task, void **state)
{
    inspan_error error;
    if (load(task, &error) != 0) {
        tear_down(task, NULL);
        return inspan_fail(task, "%s", error.message);
    }
    const Wire__Setup *terms = task_terms(task);
    warden_set_limits((struct limits){terms->timeout_ms, terms->memory, (int)terms->warn_signal});
    *state = &runner;
    return 0;
}

static void limit_open_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > MOST_OPEN_FILES) {
        limit.rlim_cur = MOST_OPEN_FILES;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(void)
{
    inspan_error error;
    limit_open_files();
    gethostname(runner.host, sizeof runner.host - 1);
    int code = warden_start(close_den, &error);
    if (code == 0 && (runner.children = follow_open()) < 0)
        code = error_system(&error, "cannot wait for commands");
    if (code == 0) {
        inspan_serve(
            &(inspan_program){.work = attempt_run, .setup = set_up, .teardown = tear_down});
        error_set(&error, INSPAN_EINVAL,
                  "only a worker starts inspan-executor; see inspan run --help");
    }
    fprintf(stderr, "inspan: %s\n", error.message);
    return inspan_exit_status(&error);
}
