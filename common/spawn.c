#include "common/spawn.h"

#include "common/error.h"
#include "common/util.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* MPI libraries open their sockets without close-on-exec. */
static int close_from(posix_spawn_file_actions_t *actions, int lowest)
{
#if __GLIBC_PREREQ(2, 34)
    return posix_spawn_file_actions_addclosefrom_np(actions, lowest);
#else
    DIR *open_fds = opendir("/proc/self/fd");
    if (!open_fds)
        return errno;
    int failure = 0;
    for (const struct dirent *entry; !failure && (entry = readdir(open_fds));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= lowest)
            failure = posix_spawn_file_actions_addclose(actions, fd);
    }
    closedir(open_fds);
    return failure;
#endif
}

static int plan_files(const struct spawn *spawn, posix_spawn_file_actions_t *actions)
{
    int failure = 0, kept = STDERR_FILENO + 1;
    for (int fd = 0; fd < (int)COUNT_OF(spawn->fds) && !failure; fd++) {
        kept = spawn->fds[fd] ? MAX(kept, fd + 1) : kept;
        if (spawn->fds[fd])
            failure = posix_spawn_file_actions_adddup2(actions, spawn->fds[fd], fd);
        else if (fd <= STDERR_FILENO)
            failure = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
    }
    if (!failure && spawn->directory)
        failure = posix_spawn_file_actions_addchdir_np(actions, spawn->directory);
    return failure ? failure : close_from(actions, kept);
}

static void plan_process(const struct spawn *spawn, posix_spawnattr_t *attributes)
{
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    const int group = spawn->new_session ? POSIX_SPAWN_SETSID : POSIX_SPAWN_SETPGROUP;
    posix_spawnattr_setflags(attributes,
                             (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group));
}

int spawn_child(const struct spawn *spawn, pid_t *pid, inspan_error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    plan_process(spawn, &attributes);
    int failure = plan_files(spawn, &actions);
    if (!failure)
        failure = posix_spawnp(pid, spawn->path, &actions, &attributes, spawn->argv,
                               spawn->envp ? spawn->envp : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (!failure)
        return 0;
    if (spawn->directory && access(spawn->directory, X_OK) != 0)
        return error_system(error, "cannot enter the directory %s", spawn->directory);
    errno = failure;
    return error_system(error, "cannot start %s", spawn->path);
}

char *spawn_describe_status(char *out, size_t size, int status)
{
    if (WIFSIGNALED(status))
        snprintf(out, size, "was killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(out, size, "exited with status %d", WEXITSTATUS(status));
    return out;
}

void spawn_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void spawn_fill_standard_fds(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}
