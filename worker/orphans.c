#include "worker/orphans.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void orphans_adopt(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* Orphans go to the main thread, so what other threads have started is not listed here. One that is
 * reaped may have left orphans of its own, so then the list is read again. */
unsigned orphans_reap(bool kill_them, bool (*is_known)(void *user, pid_t pid), void *user)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    unsigned left = 0;
    char *word = NULL;
    size_t size = 0;
    for (bool reaped = true; reaped;) {
        FILE *children = fopen(path, "re");
        reaped = false;
        left = 0;
        while (children && getdelim(&word, &size, ' ', children) > 0) {
            const pid_t pid = (pid_t)strtol(word, NULL, 10);
            if (pid <= 0 || is_known(user, pid))
                continue;
            if (waitpid(pid, NULL, WNOHANG) == pid)
                reaped = true;
            else if (kill(pid, kill_them ? SIGKILL : 0) == 0)
                left++;
        }
        if (children)
            fclose(children);
    }
    free(word);
    return left;
}
