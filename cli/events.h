/* A libuv loop for code that is written as a sequence: do something, then wait until it is done. */
#pragma once

#include <inspan/error.h>

#include <stdint.h>
#include <uv.h>

#define NO_DEADLINE UINT64_MAX

struct events {
    uv_loop_t loop;
    uv_timer_t timer;
};

int events_init(struct events *events, inspan_error *error);

/* The caller has closed its own handles. */
void events_fini(struct events *events);

/* Runs callbacks; returns after any, or at the deadline. A callback that ends a wait calls uv_stop,
 * since the loop might otherwise go to sleep after it. */
void events_wait(struct events *events, uint64_t deadline_ms);

/* Monotonic; the clock of deadlines. */
uint64_t now_ms(void);

/* Sleeps between two looks at something that has been awaited since `since_ms`: 1 ms at first. */
void nap(uint64_t since_ms);
uint64_t nap_length_ms(uint64_t since_ms);
