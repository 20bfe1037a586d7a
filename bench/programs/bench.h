/* What the programs share, so that inspan and its baselines build and check the same bytes.
 * Each program prints its figures as lines of JSON, and exits with 1 on a wrong result. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SMALL_BYTES 16

static inline _Noreturn void die(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static inline void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die("out of memory");
    return memory;
}

static inline double number(const char *text)
{
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || value < 0)
        die("an argument is not a number");
    return value;
}

static inline double clock_s(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static inline double now_s(void)
{
    return clock_s(CLOCK_MONOTONIC);
}

static inline uint64_t mix(uint64_t index)
{
    return (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Every word depends on the index and on its place. `size` is a multiple of 8. */
static inline void package_fill(void *package, size_t size, uint64_t index)
{
    uint64_t word = mix(index);
    for (size_t at = 0; at < size; at += sizeof word, word++)
        memcpy((char *)package + at, &word, sizeof word);
}

static inline void package_check(const void *package, size_t size, uint64_t index)
{
    uint64_t expected = mix(index), difference = 0;
    for (size_t at = 0; at < size; at += sizeof expected, expected++) {
        uint64_t word;
        memcpy(&word, (const char *)package + at, sizeof word);
        difference |= word ^ expected;
    }
    if (difference)
        die("a result is wrong");
}

/* Ends a stream after a time, reading the clock about once for each 64 KiB of packages. */
struct timer {
    double end_s;
    size_t unchecked;
};

static inline bool timer_over(struct timer *timer, size_t bytes)
{
    timer->unchecked += bytes;
    if (timer->unchecked < 65536)
        return false;
    timer->unchecked = 0;
    return now_s() >= timer->end_s;
}
