#include "worker/executor.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "common/spawn.h"
#include "worker/identity.h"
#include "worker/orphans.h"
#include "worker/output.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define IDLE_MS 30000
#define GRACE_MS 2000          /* between asking an executor to end, and SIGKILL */
#define COMMAND_GRACE_MS 5000  /* the built-in one gives its commands a grace of their own */
#define FRESH_NS (100 * MS_NS) /* no library is rebuilt this soon after a look */

struct executors {
    struct hub *hub;
    uv_signal_t child_ended;
    struct list all, idle;
    unsigned idle_count, most_idle;
    struct known_file known;
    bool purging; /* orphans are killed, until there is none */
    void (*on_closed)(void *user);
    void *user;
};

struct executor {
    struct executors *pool;
    struct list in_all, in_idle;
    pid_t pid;
    struct link *link; /* NULL once it has ended */
    struct claims *claims;
    struct output output;
    uv_timer_t timer;
    int open_handles;

    struct slice identity;
    uint64_t checked_ns;
    bool commands, check_digest, ready, doomed;
    uint8_t digest[DIGEST_BYTES];
    uint64_t libraries;

    const struct executor_handler *handler; /* NULL unless it is taken */
    void *user;
};

static void leave_pool(struct executor *executor)
{
    executor->pool->idle_count -= list_linked(&executor->in_idle);
    list_remove(&executor->in_idle);
}

static void on_grace_over(uv_timer_t *timer)
{
    kill(-((struct executor *)timer->data)->pid, SIGKILL);
}

static void doom(struct executor *executor)
{
    leave_pool(executor);
    if (!executor->doomed)
        uv_timer_start(&executor->timer, on_grace_over,
                       executor->commands ? COMMAND_GRACE_MS : GRACE_MS, 0);
    executor->doomed = true;
}

void executor_kill(struct executor *executor, bool gently)
{
    kill(-executor->pid, gently ? SIGTERM : SIGKILL);
    doom(executor);
}

/* An idle executor exits in good order when its link ends. */
static void dismiss(struct executor *executor)
{
    link_close(executor->link);
    executor->link = NULL;
    doom(executor);
}

static void on_hello(struct executor *executor, const Wire__Hello *hello)
{
    const char *fault = NULL;
    if (hello->protocol != PROTOCOL_VERSION)
        fault = "the program's libinspan is of another version than the cluster";
    else if (executor->check_digest &&
             (hello->program_digest.len != DIGEST_BYTES ||
              (executor->libraries && hello->libraries != executor->libraries) ||
              memcmp(hello->program_digest.data, executor->digest, DIGEST_BYTES) != 0))
        fault = PROGRAM_DIFFERS;
    executor->ready = !fault;
    if (fault)
        executor_kill(executor, false);
    if (executor->handler)
        executor->handler->on_ready(executor->user, fault);
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    struct executor *executor = user;
    if (!executor->ready && incoming->frame->body_case == WIRE__FRAME__BODY_HELLO) {
        on_hello(executor, incoming->frame->hello);
        return true;
    }
    return executor->handler ? executor->handler->on_frame(executor->user, incoming)
                             : executor->doomed;
}

static void on_link_closed(void *user, const inspan_error *error)
{
    struct executor *executor = user;
    executor->link = NULL;
    if (error->code != INSPAN_ENOCLUSTER) {
        log_warning("executor %d: %s", executor->pid, error->message);
        executor_kill(executor, false);
    }
    doom(executor);
}

static bool on_text(struct output *output, const uint8_t *text, size_t size)
{
    struct executor *executor = CONTAINER_OF(output, struct executor, output);
    if (executor->handler)
        return executor->handler->on_output(executor->user, text, size);
    log_info("executor %d, between jobs: %.*s", executor->pid, (int)size, (const char *)text);
    return false;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct executor *executor = handle->data;
    if (--executor->open_handles > 0)
        return;
    munmap(executor->claims, sizeof *executor->claims);
    slice_release(&executor->identity);
    free(executor);
}

static void on_pool_closed(uv_handle_t *handle)
{
    struct executors *pool = handle->data;
    pool->on_closed(pool->user);
    free(pool);
}

static bool is_executor(void *user, pid_t pid)
{
    LIST_EACH (struct executor, executor, &((struct executors *)user)->all, in_all)
        if (executor->pid == pid)
            return true;
    return false;
}

static void tidy(struct executors *pool)
{
    const bool closing = pool->on_closed && list_empty(&pool->all);
    if (orphans_reap(pool->purging || closing, is_executor, pool) == 0)
        pool->purging = false;
    else if (closing)
        return;
    if (closing)
        uv_close((uv_handle_t *)&pool->child_ended, on_pool_closed);
}

/* Until it is reaped its number cannot be reused, so its process group is still safe to signal. */
static void reap(struct executor *executor)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)executor->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
        info.si_pid == 0)
        return;
    kill(-executor->pid, SIGKILL);
    doom(executor);
    if (executor->link)
        link_drain(executor->link);
    link_close(executor->link);
    executor->link = NULL;
    output_flush(&executor->output);
    int status = 0;
    waitpid(executor->pid, &status, 0);
    list_remove(&executor->in_all);
    executor->pool->purging |= executor->commands && status != 0;
    if (executor->handler)
        executor->handler->on_exit(executor->user, status);
    output_close(&executor->output, on_handle_closed);
    uv_close((uv_handle_t *)&executor->timer, on_handle_closed);
}

static void on_child_ended(uv_signal_t *handle, int signal)
{
    struct executors *pool = handle->data;
    LIST_EACH (struct executor, executor, &pool->all, in_all)
        reap(executor);
    tidy(pool);
}

struct executors *executors_create(struct hub *hub, unsigned most_idle)
{
    struct executors *pool = must_alloc(1, sizeof *pool);
    pool->hub = hub;
    pool->most_idle = most_idle;
    orphans_adopt();
    list_init(&pool->all);
    list_init(&pool->idle);
    uv_signal_init(hub->loop, &pool->child_ended);
    pool->child_ended.data = pool;
    uv_signal_start(&pool->child_ended, on_child_ended, SIGCHLD);
    return pool;
}

void executors_close(struct executors *pool, void (*on_closed)(void *user), void *user)
{
    pool->on_closed = on_closed;
    pool->user = user;
    LIST_EACH (struct executor, executor, &pool->idle, in_idle) {
        if (!executor->ready)
            executor_kill(executor, false);
        dismiss(executor);
    }
    tidy(pool);
}

/* The ends that go to the child. */
struct ends {
    int socket, claims, output[2];
};

static int open_ends(struct executor *executor, struct ends *ends, inspan_error *error)
{
    ends->claims = memfd_create("inspan-claims", MFD_CLOEXEC);
    if (ends->claims < 0 || ftruncate(ends->claims, sizeof *executor->claims) != 0 ||
        pipe2(ends->output, O_CLOEXEC) != 0)
        return error_system(error, "cannot prepare an executor");
    void *claims =
        mmap(NULL, sizeof *executor->claims, PROT_READ | PROT_WRITE, MAP_SHARED, ends->claims, 0);
    if (claims == MAP_FAILED)
        return error_system(error, "cannot prepare an executor");
    executor->claims = claims;
    return link_open_pair(executor->pool->hub, &executor->link, &ends->socket, error);
}

static int launch(struct executor *executor, const Wire__Job *spec, char *const *environment,
                  inspan_error *error)
{
    struct ends ends = {-1, -1, {-1, -1}};
    int code = open_ends(executor, &ends, error);
    char **argv = must_alloc(spec->n_arguments + 2, sizeof *argv);
    argv[0] = spec->path;
    for (size_t i = 0; i < spec->n_arguments; i++)
        argv[i] = spec->arguments[i];
    const struct spawn spawn = {spec->path, argv, environment, spec->directory,
                                .fds = {0, ends.output[1],
                                        ends.output[1], [EXECUTOR_SOCKET_FD] = ends.socket,
                                        [EXECUTOR_CLAIMS_FD] = ends.claims}};
    if (code == 0)
        code = spawn_child(&spawn, &executor->pid, error);
    free(argv);
    const int unused[] = {ends.socket, ends.claims, ends.output[1], code ? ends.output[0] : -1};
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        if (unused[i] >= 0)
            close(unused[i]);
    if (code == 0)
        output_open(&executor->output, executor->pool->hub->loop, ends.output[0], on_text);
    return code;
}

static int start(struct executors *pool, const Wire__Job *spec, char *const *environment,
                 struct executor **started, inspan_error *error)
{
    static const struct link_handler handler = {on_frame, on_link_closed};
    struct executor *executor = must_alloc(1, sizeof *executor);
    executor->pool = pool;
    int code = identity_check_file(spec, &pool->known, error);
    if (code == 0)
        code = launch(executor, spec, environment, error);
    if (code != 0) {
        link_close(executor->link);
        if (executor->claims)
            munmap(executor->claims, sizeof *executor->claims);
        free(executor);
        return code;
    }
    executor->commands = spec->commands;
    executor->libraries = spec->libraries;
    executor->check_digest = spec->check_digest && spec->program_digest.len == DIGEST_BYTES;
    if (executor->check_digest)
        memcpy(executor->digest, spec->program_digest.data, DIGEST_BYTES);
    executor->checked_ns = clock_now_ns();
    uv_timer_init(pool->hub->loop, &executor->timer);
    executor->timer.data = executor->output.poll.data = executor;
    executor->open_handles = 2;
    list_add(&pool->all, &executor->in_all);
    link_listen(executor->link, &handler, executor);
    link_send(executor->link, FRAME(HELLO, hello,
                                    MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION,
                                            .version = INSPAN_VERSION)));
    *started = executor;
    return 0;
}

static bool is_fresh(struct executor *executor)
{
    const uint64_t now_ns = clock_now_ns();
    if (now_ns - executor->checked_ns < FRESH_NS)
        return true;
    executor->checked_ns = now_ns;
    return !identity_is_stale(executor->pid);
}

static struct executor *find_idle(struct executors *pool, const struct slice *identity)
{
    LIST_EACH (struct executor, executor, &pool->idle, in_idle) {
        if (executor->identity.size != identity->size ||
            memcmp(executor->identity.data, identity->data, identity->size) != 0)
            continue;
        if (is_fresh(executor))
            return executor;
        dismiss(executor);
    }
    return NULL;
}

/* Beside inspand when installed; in its own folder when only built. */
static void find_built_in(char path[PATH_MAX])
{
    char own[PATH_MAX - 64] = "";
    uv_exepath(own, &(size_t){sizeof own});
    const char *folder = dirname(own);
    snprintf(path, PATH_MAX, "%s/inspan-executor", folder);
    if (access(path, F_OK) != 0)
        snprintf(path, PATH_MAX, "%s/../worker/command/inspan-executor", folder);
}

int executor_take(struct executors *pool, const Wire__Job *spec, char *const *environment,
                  const struct executor_handler *handler, void *user, struct executor **taken,
                  inspan_error *error)
{
    char path[PATH_MAX];
    const Wire__Job built_in = {.path = path, .directory = spec->directory, .commands = true};
    if (spec->commands) {
        find_built_in(path);
        spec = &built_in;
    }
    struct slice identity = identity_of(spec, environment);
    struct executor *executor = find_idle(pool, &identity);
    const int code = executor ? 0 : start(pool, spec, environment, &executor, error);
    if (code != 0) {
        slice_release(&identity);
        return code;
    }
    slice_release(&executor->identity);
    executor->identity = identity;
    leave_pool(executor);
    uv_timer_stop(&executor->timer);
    executor->handler = handler;
    executor->user = user;
    output_resume(&executor->output);
    *taken = executor;
    return 0;
}

static void on_idle_too_long(uv_timer_t *timer)
{
    dismiss(timer->data);
}

void executor_put_back(struct executor *executor)
{
    struct executors *pool = executor->pool;
    executor->handler = NULL;
    if (executor->doomed)
        return;
    list_add(pool->idle.next, &executor->in_idle);
    uv_timer_start(&executor->timer, on_idle_too_long, IDLE_MS, 0);
    if (++pool->idle_count > pool->most_idle)
        dismiss(LIST_BACK(&pool->idle, struct executor, in_idle));
}

void executor_abandon(struct executor *executor)
{
    executor->handler = NULL;
    executor_kill(executor, true);
}

bool executor_is_ready(const struct executor *executor)
{
    return executor->ready;
}

pid_t executor_pid(const struct executor *executor)
{
    return executor->pid;
}

struct claims *executor_claims(const struct executor *executor)
{
    return executor->claims;
}

void executor_send(struct executor *executor, Wire__Frame *frame, const struct batch *attachments)
{
    if (executor->link)
        link_send_batch(executor->link, frame, attachments);
}

void executor_flush_output(struct executor *executor)
{
    output_flush(&executor->output);
}

void executor_resume_output(struct executor *executor)
{
    output_resume(&executor->output);
}
