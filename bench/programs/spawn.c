/* spawn LOOPS COUNT: runs /bin/true COUNT times from LOOPS processes, each of which does nothing
 * but posix_spawn and wait, and takes the next number from shared memory. With "pinned" as a third
 * argument each loop keeps to one CPU. */
#include "bench.h"

#include <sched.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void pin(int place)
{
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    place %= CPU_COUNT(&allowed);
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && place-- == 0)
            CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

static _Noreturn void loop(atomic_long *left)
{
    char *const words[] = {"/bin/true", NULL};
    while (atomic_fetch_sub(left, 1) > 0) {
        pid_t child;
        int status;
        if (posix_spawn(&child, words[0], NULL, NULL, words, environ) != 0 ||
            waitpid(child, &status, 0) != child || status != 0)
            die("/bin/true failed");
    }
    exit(0);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4)
        die("usage: spawn LOOPS COUNT [pinned]");
    const int loops = (int)number(argv[1]);
    atomic_long *left =
        mmap(NULL, sizeof *left, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (left == MAP_FAILED)
        die("out of memory");
    *left = (long)number(argv[2]);
    for (int i = 0; i < loops; i++) {
        if (fork() != 0)
            continue;
        if (argc == 4)
            pin(i);
        loop(left);
    }
    for (int i = 0, status; i < loops; i++)
        if (wait(&status) < 0 || status != 0)
            die("a loop failed");
}
