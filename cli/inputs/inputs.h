/* The inputs of `run` and `submit`, as a stream of rows: one row is one package.
 *
 *     inputs_open, then inputs_start until it no longer says INPUTS_WAIT;
 *     inputs_columns, inputs_total, inputs_notice;
 *     inputs_next until INPUTS_END; inputs_close.
 *
 * Only inputs_wait ever waits for a pipe or a terminal. Memory does not grow with the number of
 * rows. Bad input is INSPAN_EINVAL or INSPAN_ELIMIT, with a message that is safe to print. After an
 * error only inputs_close may be called. */
#pragma once

#include <inspan/error.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INPUTS_MAX_ROW_BYTES (16 << 20) /* of a line, a table's row, or the items of one row */
#define INPUTS_MAX_COLUMNS 65536
#define INPUTS_MAX_GROUP 1000000

/* As the user typed them, with zero for what was not given; inputs_open refuses those that do not
 * go together. A file named "-" is standard input. With none at all there is one row, of nothing.
 * All that is pointed to must outlive the inputs. */
struct inputs_options {
    const char *lines;         /* --lines FILE; pass "-" also where a placeholder implies it */
    const char *commands;      /* --commands FILE */
    const char *array;         /* --array 1-100:2,200 */
    const char *table;         /* --table FILE */
    const char *const *sweeps; /* each --sweep NAME=VALUES, then NULL */
    bool null_separated;       /* -0 */
    size_t group;              /* -n N; the caller refuses -n 0 */

    /* The word of each {word} in the command, then NULL. They help to find a table's header and
     * separator. Those of sweeps, "index", "seed" and "#" may be among them. One that is no column
     * is not an error here: the caller looks for it in inputs_columns. */
    const char *const *placeholders;
};

/* Valid until the next inputs_next. A value is any bytes but NUL, which no argument can hold. */
struct inputs_row {
    /* What {} stands for: a line, a number or a command. There is one, or with -n up to N, if
     * `lines`, `array` or `commands` was given, and otherwise none. */
    const char *const *items;
    size_t item_count;
    const char *const *values; /* one for each of inputs_columns */
};

enum {
    INPUTS_READY = 0,
    INPUTS_WAIT = 1, /* nothing yet: call again when inputs_descriptor is readable */
    INPUTS_END = 2,
};

struct inputs;

/* Checks the options, and opens the file without reading it. Sets `inputs` only on success. */
int inputs_open(const struct inputs_options *options, struct inputs **inputs, inspan_error *error);
void inputs_close(struct inputs *inputs);

/* Finds the columns. Returns INPUTS_READY, an error or, only for a table that is not a regular
 * file, INPUTS_WAIT. A table in a regular file is checked to its end here, which takes as long as
 * reading it, so call this before the loop runs. */
int inputs_start(struct inputs *inputs, inspan_error *error);

/* The names of the table's columns and then of the sweeps, all distinct. */
const char *const *inputs_columns(const struct inputs *inputs, size_t *count);

/* Whether the number of rows is known. If so it is exact, and may be 0. */
bool inputs_total(const struct inputs *inputs, uint64_t *total);

/* NULL, or a line for standard error: that lines above a table's header were skipped, or that its
 * last row looks like a total. */
const char *inputs_notice(const struct inputs *inputs);

/* Returns INPUTS_READY with `row` set, INPUTS_WAIT, INPUTS_END (from then on) or an error. Each row
 * of the source comes with every combination of the sweeps, the last sweep changing fastest. */
int inputs_next(struct inputs *inputs, struct inputs_row *row, inspan_error *error);

/* For uv_poll_init and UV_READABLE; -1 if INPUTS_WAIT is never said. It is the inputs' own, and the
 * same until inputs_close, so libuv may make it nonblocking without touching standard input. Poll
 * it only after INPUTS_WAIT: it is not readable for rows that have already been read ahead. */
int inputs_descriptor(const struct inputs *inputs);

/* For callers without a loop: after INPUTS_WAIT, sleeps until there is more or a signal comes. */
void inputs_wait(const struct inputs *inputs);
