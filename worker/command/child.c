#include "worker/command/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* It runs in the executor's memory, and so makes nothing but system calls. */
__attribute__((noreturn, no_sanitize("address", "thread"))) static void
become(const struct child *child, volatile struct child_failure *failure)
{
    static const sigset_t none;
    failure->step = CHILD_NO_PROCESS;
    /* Its own group keeps a script's `kill 0` away from the executor. */
    if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        dup2(child->out, STDOUT_FILENO) >= 0 && dup2(child->err, STDERR_FILENO) >= 0 &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0) {
        failure->step = CHILD_NO_DIRECTORY;
        if (!child->directory || chdir(child->directory) == 0) {
            failure->step = CHILD_NO_PROGRAM;
            execve(child->path, child->arguments, child->environment);
        }
    }
    failure->number = errno;
    _exit(127);
}

pid_t child_start(const struct child *child, struct child_failure *failure)
{
    *failure = (struct child_failure){0};
    const pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0)
        become(child, failure); // NOLINT(clang-analyzer-unix.Vfork)
    if (pid < 0)
        failure->number = errno;
    else if (failure->number)
        waitpid(pid, NULL, 0);
    return failure->number ? 0 : pid;
}
