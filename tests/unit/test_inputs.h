/* Reading inputs into a transcript, from a file and from a pipe that is written in pieces.
 *
 * A transcript has the column names, if any, and then the rows, each ended by a newline. Items are
 * in <>, and names and values in []. It ends with "!" and the message if there was an error. */
#pragma once

#include "tests/unit/sandbox.h"

#include "cli/inputs/inputs.h"
#include "common/util.h"

#include <poll.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct reading {
    struct inputs *inputs;
    bool started;
    int status;
    inspan_error error;
    FILE *out;
    char *text;
    size_t size;
};

static inline void put_bytes(const char *path, const char *bytes, size_t size)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static inline void print_all(FILE *out, const char *marks, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%c%s%c", marks[0], texts[i], marks[1]);
}

static inline void reading_open(struct reading *reading, const struct inputs_options *options)
{
    *reading = (struct reading){0};
    reading->out = open_memstream(&reading->text, &reading->size);
    reading->status = inputs_open(options, &reading->inputs, &reading->error);
}

static inline int reading_step(struct reading *reading)
{
    const bool started = reading->started;
    struct inputs_row row = {0};
    const int status = started ? inputs_next(reading->inputs, &row, &reading->error)
                               : inputs_start(reading->inputs, &reading->error);
    if (status != INPUTS_READY)
        return status;
    size_t count;
    const char *const *names = inputs_columns(reading->inputs, &count);
    print_all(reading->out, "<>", row.items, row.item_count);
    print_all(reading->out, "[]", started ? row.values : names, count);
    if (started || count > 0)
        fputc('\n', reading->out);
    reading->started = true;
    return status;
}

/* Reads all that has arrived, and returns the transcript so far. */
static inline const char *reading_drain(struct reading *reading)
{
    while (reading->status == INPUTS_READY || reading->status == INPUTS_WAIT) {
        reading->status = reading_step(reading);
        if (reading->status == INPUTS_WAIT &&
            poll(&(struct pollfd){inputs_descriptor(reading->inputs), POLLIN}, 1, 0) == 0)
            break;
    }
    fflush(reading->out);
    return reading->text;
}

/* Returns the whole transcript, to be freed. */
static inline char *reading_close(struct reading *reading)
{
    reading_drain(reading);
    assert_int_not_equal(reading->status, INPUTS_WAIT);
    if (reading->status < 0)
        fprintf(reading->out, "!%s", reading->error.message);
    inputs_close(reading->inputs);
    fclose(reading->out);
    return reading->text;
}

static inline char *read_all(const struct inputs_options *options)
{
    struct reading reading;
    reading_open(&reading, options);
    return reading_close(&reading);
}

static inline const char *path_of(const struct inputs_options *options)
{
    return options->table ? options->table : options->lines ? options->lines : options->commands;
}

static inline char *read_file(const struct inputs_options *options, const char *bytes, size_t size)
{
    put_bytes(path_of(options), bytes, size);
    char *text = read_all(options);
    assert_int_equal(unlink(path_of(options)), 0);
    return text;
}

/* Returns the writing end. */
static inline int reading_open_fifo(struct reading *reading, const struct inputs_options *options)
{
    assert_int_equal(mkfifo(path_of(options), 0600), 0);
    reading_open(reading, options);
    reading_drain(reading);
    assert_int_equal(reading->status, INPUTS_WAIT);
    const int fd = open(path_of(options), O_WRONLY | O_CLOEXEC);
    assert_true(fd >= 0);
    assert_int_equal(unlink(path_of(options)), 0);
    return fd;
}

static inline char *read_pipe(const struct inputs_options *options, const char *bytes, size_t size,
                              size_t piece)
{
    struct reading reading;
    const int fd = reading_open_fifo(&reading, options);
    for (size_t at = 0; at < size && reading.status >= 0; at += piece) {
        assert_true(write(fd, bytes + at, MIN(piece, size - at)) > 0);
        reading_drain(&reading);
    }
    close(fd);
    return reading_close(&reading);
}

/* An `expected` that starts with "!" is a part of the message. Frees `text`. */
static inline void check_transcript(char *text, const char *expected)
{
    const char *message = strchr(text, '!');
    const char *part = expected + strspn(expected, "!");
    if (part == expected)
        assert_string_equal(text, expected);
    else if (!message || !strstr(message, part))
        fail_msg("expected an error with \"%s\", got \"%.300s\"", part, text);
    free(text);
}

static inline void check_bytes(const struct inputs_options *options, const char *bytes, size_t size,
                               const char *expected)
{
    check_transcript(read_file(options, bytes, size), expected);
    check_transcript(read_pipe(options, bytes, size, 1), expected);
    check_transcript(read_pipe(options, bytes, size, PIPE_BUF), expected);
}

#define CHECK(literal, expected, ...)                                                              \
    check_bytes(&(struct inputs_options){__VA_ARGS__}, literal, sizeof(literal) - 1, expected)
#define CHECK_OPTIONS(expected, ...)                                                               \
    check_transcript(read_all(&(struct inputs_options){__VA_ARGS__}), expected)

/* Writes `text`, and checks the transcript so far. */
static inline void check_arrival(struct reading *reading, int fd, const char *text,
                                 const char *expected)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    assert_string_equal(reading_drain(reading), expected);
    assert_int_equal(reading->status, INPUTS_WAIT);
}

static inline struct inputs *start_inputs(const struct inputs_options *options)
{
    struct inputs *inputs = NULL;
    assert_int_equal(inputs_open(options, &inputs, NULL), 0);
    assert_int_equal(inputs_start(inputs, NULL), INPUTS_READY);
    return inputs;
}
