/* A command's streams are files and not pipes, since qsub leaves a process behind that holds them.
 */
#include "cli/scale/tool.h"

#include "cli/events.h"
#include "common/alloc.h"
#include "common/allocation.h"
#include "common/error.h"
#include "common/spawn.h"
#include "common/util.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 60000

static char *take_text(int fd)
{
    const size_t size = (size_t)MAX(0, lseek(fd, 0, SEEK_END));
    char *text = must_alloc(size + 1, 1);
    for (ssize_t end = pread(fd, text, size, 0); end > 0 && text[end - 1] == '\n';)
        text[--end] = '\0';
    close(fd);
    return text;
}

static int await(pid_t pid, const char *name, inspan_error *error)
{
    const uint64_t since_ms = now_ms();
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (now_ms() - since_ms >= PATIENCE_MS)
            kill(-pid, SIGKILL);
        nap(since_ms);
    }
    char how[80];
    if (status == 0)
        return 0;
    if (now_ms() - since_ms >= PATIENCE_MS)
        return error_set(error, INSPAN_ESYSTEM, "%s timed out", name);
    return error_set(error, INSPAN_ESYSTEM, "%s %s", name,
                     spawn_describe_status(how, sizeof how, status));
}

static int start(struct spawn *spawn, const char *input, pid_t *pid, inspan_error *error)
{
    bool made = true;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        made &= (spawn->fds[fd] = memfd_create("inspan-scale", MFD_CLOEXEC)) >= 0;
    if (!made || pwrite(spawn->fds[STDIN_FILENO], input, strlen(input), 0) < 0)
        return error_system(error, "cannot run %s", spawn->path);
    return spawn_child(spawn, pid, error);
}

struct reply tool_run(struct words *command, const char *input)
{
    char **environment = must(allocation_environment());
    struct spawn spawn = {command->items[0], command->items, environment};
    inspan_error error;
    pid_t pid = 0;
    struct reply reply = {.started = start(&spawn, input ? input : "", &pid, &error) == 0};
    reply.succeeded = reply.started && await(pid, spawn.path, &error) == 0;
    close(spawn.fds[STDIN_FILENO]);
    reply.output = take_text(spawn.fds[STDOUT_FILENO]);
    reply.errors = take_text(spawn.fds[STDERR_FILENO]);
    if (!reply.succeeded && !*reply.errors) {
        free(reply.errors);
        reply.errors = must_strdup(error.message);
    }
    for (char *end = reply.errors; (end = strchr(end, '\n'));)
        *end = ' ';
    free(environment);
    words_fini(command);
    return reply;
}

void reply_fini(struct reply *reply)
{
    free(reply->output);
    free(reply->errors);
}

bool reply_mentions(const struct reply *reply, const char *const *texts)
{
    while (*texts && !strcasestr(reply->errors, *texts))
        texts++;
    return *texts != NULL;
}
