/* Allocation for the daemon and the command line, which end when a few bytes cannot be had: clients
 * and stores restore a broker's state. libinspan must not use these. */
#pragma once

#include <stddef.h>

/* Returns `pointer`, which came from an allocator; ends the process if it is NULL. */
void *must(void *pointer) __attribute__((returns_nonnull));

/* Zeroed. */
void *must_alloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
char *must_strdup(const char *text) __attribute__((returns_nonnull, malloc));
char *must_format(const char *format, ...) __attribute__((returns_nonnull, format(printf, 1, 2)));
