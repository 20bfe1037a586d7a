/* libinspan: run a stream of packages on a cluster.
 *
 * A program calls inspan_serve first thing in main, and then inspan_run. Workers start the same
 * program again, where inspan_serve takes over and calls `work` for each package.
 *
 * Zero means the default in every struct. Structs grow at their end only, and the calls that take
 * them are macros that pass their size, so a built program works with every later library.
 * For use on a libuv loop see <inspan/async.h>; for GPU lanes see <inspan/opencl.h>. */
#ifndef INSPAN_H
#define INSPAN_H

#include <inspan/error.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define INSPAN_API __attribute__((visibility("default")))

/* The largest package, result or shared data, in bytes. */
#define INSPAN_MAX_BYTES ((size_t)1 << 30)

/* What `build` returns when there are no more packages. */
#define INSPAN_END 1

/* The library's version, such as "0.1.0". */
INSPAN_API const char *inspan_version(void);

/* The exit status that fits an error: 1 a package or callback failed, 2 bad usage or input,
 * 69 no cluster, 75 stopped early. */
INSPAN_API int inspan_exit_status(const inspan_error *error);

/* ---- Bytes ---- */

/* Read-only, and valid during the call that it is passed to. Packages and results lie end to end,
 * so `data` is aligned to 8 bytes only if all of the job's sizes are multiples of 8. */
typedef struct inspan_bytes {
    const void *data;
    size_t size;
} inspan_bytes;

/* A package or result that is being written. */
typedef struct inspan_buffer inspan_buffer;

/* Adds bytes. Returns 0, INSPAN_ELIMIT or INSPAN_ENOMEM; after an error the package or result
 * fails, whatever the callback returns. */
INSPAN_API int inspan_append(inspan_buffer *buffer, const void *data, size_t size);

/* Adds `size` bytes for the caller to fill, and returns them; NULL where inspan_append would fail.
 * The pointer is valid until the next call on this buffer. */
INSPAN_API void *inspan_reserve(inspan_buffer *buffer, size_t size);

/* ---- The worker's side ---- */

/* The lane and the package that a callback is working for. */
typedef struct inspan_task inspan_task;

typedef struct inspan_program {
    /* Works one package. Returns 0, or anything else (see inspan_fail) to fail it. */
    int (*work)(inspan_task *task, inspan_bytes package, inspan_buffer *result);
    /* The same on a GPU lane. With both, a job runs on CPU and GPU lanes at once. */
    int (*work_gpu)(inspan_task *task, inspan_bytes package, inspan_buffer *result);
    /* Once for each lane and job, before its first package. A failure here is the node's (or the
     * device's), and the packages go elsewhere. */
    int (*setup)(inspan_task *task, void **state);
    /* Once after each successful setup, unless the lane crashed or was killed. */
    void (*teardown)(inspan_task *task, void *state);
} inspan_program;

/* On a worker: serves, and never returns. Anywhere else: notes the program and returns. */
#define inspan_serve(...) inspan_serve_sized((__VA_ARGS__), sizeof(inspan_program))
INSPAN_API void inspan_serve_sized(const inspan_program *program, size_t size);

/* Return this from `work` or `setup` to fail with a message. */
INSPAN_API int inspan_fail(inspan_task *task, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Return this from `work_gpu` when the device is at fault, not the package. The lane is retired,
 * and the package runs elsewhere without spending a retry. */
INSPAN_API int inspan_fail_device(inspan_task *task, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Either of those, for languages that cannot call a variadic function. */
INSPAN_API int inspan_fail_text(inspan_task *task, bool of_device, const char *text);

INSPAN_API uint64_t inspan_task_index(const inspan_task *task);
/* 0 the first time, 1 on the first retry, and so on. */
INSPAN_API unsigned inspan_task_attempt(const inspan_task *task);
/* The job's shared data: read-only, aligned to 16 bytes, valid from setup to teardown. */
INSPAN_API inspan_bytes inspan_task_shared(const inspan_task *task);
/* What `setup` stored for this lane. */
INSPAN_API void *inspan_task_state(const inspan_task *task);
/* How many cores and devices this lane has. A lane with a device is a GPU lane. */
INSPAN_API unsigned inspan_task_cores(const inspan_task *task);
INSPAN_API unsigned inspan_task_gpus(const inspan_task *task);
/* Which of the job's alternative needs this lane meets, from 0. */
INSPAN_API unsigned inspan_task_variant(const inspan_task *task);

/* ---- The client's side ---- */

typedef enum inspan_on_error {
    INSPAN_CONTINUE, /* run every package, then fail */
    INSPAN_STOP,     /* start no more past a failure; what has run by then is delivered */
    INSPAN_IGNORE,   /* report failures, but succeed */
} inspan_on_error;

typedef enum inspan_cause {
    INSPAN_CAUSE_ERROR = 1, /* `work` returned an error */
    INSPAN_CAUSE_SIGNAL,    /* the executor was killed by a signal, such as SIGSEGV */
    INSPAN_CAUSE_EXIT,      /* the executor exited */
    INSPAN_CAUSE_TIMEOUT,   /* the package ran past `timeout_ms` */
    INSPAN_CAUSE_WORKER,    /* the package took its worker down */
    INSPAN_CAUSE_MEMORY,    /* a command used more memory than it asked for */
    INSPAN_CAUSE_PARENT,    /* not run, since the package that it comes after failed */
} inspan_cause;

/* Valid during the call that it is passed to. */
typedef struct inspan_failure {
    uint64_t index;
    inspan_cause cause;
    unsigned attempts;
    const char *host;
    const char *message;
} inspan_failure;

/* What each package needs. */
typedef struct inspan_needs {
    unsigned cores;       /* default 1 */
    double gpus;          /* whole devices, or a fraction of one that lanes then share */
    uint64_t memory;      /* bytes that are set aside on the node */
    const char *within;   /* a level that the cores must share, such as "l3", "numa" or "socket" */
    uint64_t reserved[4]; /* zero; room to grow, since a job holds one of these in its middle */
} inspan_needs;

#define INSPAN_MAX_ALTERNATIVES 4

typedef enum inspan_progress {
    INSPAN_PROGRESS_AUTO, /* a bar on standard error, if that is a terminal */
    INSPAN_PROGRESS_OFF,
} inspan_progress;

typedef struct inspan_job {
    /* Writes package `index` and returns 0, or returns INSPAN_END. Any other value cancels the job.
     * It may block: the packages before it are on their way. */
    int (*build)(void *user, uint64_t index, inspan_buffer *package);
    /* Takes a result. Anything but 0 cancels the job. */
    int (*process)(void *user, uint64_t index, inspan_bytes result);
    /* Takes a package that failed, in its turn. Anything but 0 cancels the job. */
    int (*failed)(void *user, uint64_t index, const inspan_failure *failure);
    /* Takes what the workers printed, and warnings such as that a node was set aside. Without it,
     * they go to standard error. */
    void (*printed)(void *user, const char *host, inspan_bytes text);
    void *user;

    inspan_bytes shared;  /* sent once to each node */
    const char *name;     /* keeps the job in NAME.inspan/, so that running it again resumes it */
    uint64_t total;       /* how many packages there will be, for progress only */
    uint64_t window;      /* most packages built but not yet processed; default: fits the cluster */
    bool unordered;       /* deliver results as they come */
    bool shared_per_numa; /* hold a copy of `shared` in each NUMA node */
    unsigned retries;
    uint64_t timeout_ms; /* for each package; default: none */
    inspan_on_error on_error;
    int priority; /* higher goes first; equals share the lanes evenly */
    inspan_progress progress;

    /* By default a package needs one core and, for `work_gpu`, one device. A program with both
     * kinds of work gets `needs` on GPU lanes, and the same without a device on CPU lanes. */
    inspan_needs needs;
    /* Instead of `needs`: a package may run on a lane that meets any one of these. */
    const inspan_needs *alternatives;
    size_t alternative_count;

    const char *dir; /* the cluster directory; default: see "Finding the cluster" in the manual */
    /* The executor's path and arguments, ending in NULL: any program that calls inspan_serve.
     * Default: this program, with the arguments that it was started with. */
    const char *const *program;
    /* Use a named job's store although its last owner, on another host, cannot be proved gone. */
    bool take_over;

    /* Where an allocation has a time limit, a package starts only if it can finish, judged by this
     * or by what has been measured. */
    uint64_t expected_ms;
    /* Executors that are working get this signal `warn_ms` before time is up, so that `work` can
     * save its state and fail. That is not held against the package: a later run takes it up. */
    int warn_signal;
    uint64_t warn_ms;
} inspan_job;

/* Runs a job, on a cluster that is started for it if none is up. Calls `build`, `process`, `failed`
 * and `printed` on the calling thread. Returns 0 only if every package succeeded (or `on_error` is
 * INSPAN_IGNORE); otherwise a negative code, and fills `error` unless it is NULL. */
#define inspan_run(...) inspan_run_sized(sizeof(inspan_job), __VA_ARGS__)
INSPAN_API int inspan_run_sized(size_t job_size, const inspan_job *job, inspan_error *error);

#ifdef __cplusplus
}
#endif

#endif
