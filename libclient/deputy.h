/* A private thread that runs a loop while the thread that owns it is held up in a user's callback.
 *
 * The owner runs the loop itself whenever it can, under `lock`, so that no package waits for a
 * switch of threads. The deputy steps in only if the owner stays away. */
#pragma once

#include <inspan/error.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

struct deputy {
    pthread_mutex_t lock;
    atomic_bool called; /* the owner should come by as soon as it can */

    uv_loop_t *loop;
    void (*on_duty)(void *user); /* under the lock, before the loop runs */
    void *user;
    unsigned visits;
    bool running, stopping;
    int timer_fd;
    pthread_t thread;
};

/* Starts a thread that has all signals blocked, as a deputy's has. */
int deputy_spawn(pthread_t *thread, void *(*run)(void *), void *user, inspan_error *error);

int deputy_start(struct deputy *deputy, inspan_error *error);

/* Call it without the lock. Does nothing if it was not started. */
void deputy_stop(struct deputy *deputy);

void deputy_arrive(struct deputy *deputy);
void deputy_leave(struct deputy *deputy);

/* Has the deputy step in within a millisecond, and set `called`. */
void deputy_come_soon(struct deputy *deputy);
