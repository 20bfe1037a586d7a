/* A thread that ends the running command with all of its descendants: when it passes a limit, and
 * when the executor is told to stop or exits. It works also while the main thread is blocked.
 *
 * Ending is SIGTERM, and SIGKILL after a grace; for memory, SIGKILL at once. */
#pragma once

#include <inspan/error.h>

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Makes this process a subreaper and blocks its signals, so it comes before any other thread.
 * `tidy` is called once, last of all, with the lock held. */
int warden_start(void (*tidy)(void), inspan_error *error);

/* Zero is none. */
struct limits {
    uint64_t timeout_ms, memory;
    /* Passed on to the command's first process. SIGTERM is that only if it comes by sigqueue. */
    int warning;
};

/* For the commands to come. */
void warden_set_limits(struct limits limits);

/* Held around whatever makes something that stopping must undo, and it nests. Once the executor is
 * stopping, taking it never returns. */
void warden_lock(void);
void warden_unlock(void);

/* With the lock held since before the command started. */
void warden_watch(pid_t command);

/* Ends what is left of the command, without a verdict. False if that is under way already. */
bool warden_end(void);

struct verdict {
    enum {
        VERDICT_NONE,
        VERDICT_TIMEOUT,
        VERDICT_MEMORY,
    } kind;
    uint64_t peak_memory; /* of all of its processes together; measured only under a limit */
};

/* When all of the command's processes have been reaped. It takes the lock, so a command that was
 * ended by the executor's stopping is never reported. */
struct verdict warden_release(void);
