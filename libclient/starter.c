#include "libclient/starter.h"

#include "common/error.h"
#include "common/spawn.h"
#include "common/util.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

struct starter {
    uv_poll_t poll;
    int fd;
    pid_t pid;
    starter_cb callback;
    void *user;
    char said[sizeof((inspan_error){0}.message)];
    size_t said_size;
};

/* Beside lib/ or lib/TRIPLET/ when installed; beside libclient/ when only built. The Python
 * module lies in lib/pythonX/site-packages/inspan/. */
void starter_find_command(char path[PATH_MAX])
{
    static const char *const places[] = {"../bin", "../../bin", "../../../../bin", "../cli"};
    Dl_info library;
    char real[PATH_MAX];
    const bool shared = dladdr(places, &library) && strstr(library.dli_fname, ".so");
    if (realpath(shared ? library.dli_fname : "/proc/self/exe", real)) {
        const char *folder = dirname(real);
        for (size_t i = 0; i < COUNT_OF(places); i++)
            if (snprintf(path, PATH_MAX, "%s/%s/inspan", folder, places[i]) < PATH_MAX &&
                access(path, X_OK) == 0)
                return;
    }
    snprintf(path, PATH_MAX, "inspan");
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

/* If the program reaps or ignores its children there is no status, and dialling will tell. */
static void finish(struct starter *starter)
{
    uv_close((uv_handle_t *)&starter->poll, on_closed);
    close(starter->fd);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(starter->pid, &status, 0));
    while (starter->said_size > 0 && starter->said[starter->said_size - 1] == '\n')
        starter->said[--starter->said_size] = '\0';
    char how[80];
    inspan_error error;
    const int exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    error_set(&error,
              exit_status == 2             ? INSPAN_EINVAL
              : exit_status == EX_TEMPFAIL ? INSPAN_ESTOPPED
                                           : INSPAN_ENOCLUSTER,
              "cannot start a cluster: %s%s", starter->said_size ? "" : "inspan up ",
              starter->said_size ? starter->said : spawn_describe_status(how, sizeof how, status));
    if (starter->callback)
        starter->callback(starter->user, status ? &error : NULL);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct starter *starter = poll->data;
    char text[512];
    const ssize_t got = read(starter->fd, text, sizeof text);
    if (got > 0) {
        const size_t kept = MIN((size_t)got, sizeof starter->said - 1 - starter->said_size);
        memcpy(starter->said + starter->said_size, text, kept);
        starter->said_size += kept;
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        finish(starter);
    }
}

int starter_start(uv_loop_t *loop, const char *directory, starter_cb callback, void *user,
                  struct starter **started, inspan_error *error)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return error_system(error, "cannot start a cluster");
    struct starter *starter = calloc(1, sizeof *starter);
    if (!starter || uv_poll_init(loop, &starter->poll, fds[0]) != 0) {
        free(starter);
        close(fds[0]);
        close(fds[1]);
        return error_no_memory(error);
    }
    starter->poll.data = starter;
    char path[PATH_MAX];
    starter_find_command(path);
    char *const argv[] = {"inspan",          "up", "--until-idle", "--quiet", "--dir",
                          (char *)directory, NULL};
    const int code = spawn_child(&(struct spawn){path, argv, .fds[STDERR_FILENO] = fds[1]},
                                 &starter->pid, error);
    close(fds[1]);
    if (code != 0) {
        uv_close((uv_handle_t *)&starter->poll, on_closed);
        close(fds[0]);
        return error_set(error, INSPAN_ENOCLUSTER, "no cluster is up, and %s", error->message);
    }
    starter->fd = fds[0];
    starter->callback = callback;
    starter->user = user;
    uv_poll_start(&starter->poll, UV_READABLE, on_readable);
    *started = starter;
    return 0;
}

void starter_abandon(struct starter *starter)
{
    if (starter)
        starter->callback = NULL;
}
