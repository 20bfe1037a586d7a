/* Starts a cluster that ends by itself, by running the `inspan up` that came with this library. */
#pragma once

#include <inspan/error.h>

#include <limits.h>
#include <uv.h>

struct starter;

/* `error` is NULL if a broker is up. The starter is freed after this call. */
typedef void (*starter_cb)(void *user, const inspan_error *error);

int starter_start(uv_loop_t *loop, const char *directory, starter_cb callback, void *user,
                  struct starter **starter, inspan_error *error);

/* The path of that `inspan`; or only its name, to be looked up on PATH. */
void starter_find_command(char path[PATH_MAX]);

/* Accepts NULL. No callback follows; it holds the loop until `inspan up` has ended. */
void starter_abandon(struct starter *starter);
