/* The inputs of `run`. A file and a pipe that is written in pieces must give the same rows, or the
 * same error. The first byte chooses the source, the second the size of the pieces. */
#include "cli/inputs/inputs.h"
#include "common/alloc.h"
#include "tests/fuzz/rig.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_ROWS 200 /* of an array or a sweep */

enum {
    LINES,
    NULS,
    COMMANDS,
    ARRAY,
    SWEEP,
    TABLE,
    TABLE_A,
    TABLE_INDEX,
    SOURCES
};

struct reading {
    struct inputs *inputs;
    bool started;
    int status;
    inspan_error error;
    uint64_t rows, digest;
};

static void digest_all(struct reading *reading, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        reading->digest = rig_digest(reading->digest, texts[i], strlen(texts[i]));
}

static int read_one(struct reading *reading)
{
    struct inputs_row row = {0};
    const bool started = reading->started;
    const int status = started ? inputs_next(reading->inputs, &row, &reading->error)
                               : inputs_start(reading->inputs, &reading->error);
    if (status != INPUTS_READY)
        return status;
    size_t count;
    const char *const *names = inputs_columns(reading->inputs, &count);
    digest_all(reading, row.items, row.item_count);
    digest_all(reading, started ? row.values : names, count);
    reading->rows += started;
    reading->started = true;
    return status;
}

static void drain(struct reading *reading, uint64_t most)
{
    while (reading->rows < most &&
           (reading->status == INPUTS_READY ||
            (reading->status == INPUTS_WAIT &&
             poll(&(struct pollfd){inputs_descriptor(reading->inputs), POLLIN}, 1, 0) > 0)))
        reading->status = read_one(reading);
}

static void finish(struct reading *reading, uint64_t most)
{
    drain(reading, most);
    REQUIRE(reading->status != INPUTS_WAIT);
    uint64_t total;
    if (reading->status == INPUTS_END && inputs_total(reading->inputs, &total))
        REQUIRE(total == reading->rows);
    if (reading->status < 0)
        reading->digest = rig_digest(0, reading->error.message, strlen(reading->error.message));
    inputs_close(reading->inputs);
}

static void read_option(int source, const uint8_t *data, size_t size)
{
    char *text = must(strndup((const char *)data, size));
    const struct inputs_options options = {
        .array = source == ARRAY ? text : NULL,
        .sweeps = (const char *const[]){source == SWEEP ? text : NULL, NULL}};
    struct reading reading = {0};
    reading.status = inputs_open(&options, &reading.inputs, &reading.error);
    finish(&reading, MAX_ROWS);
    free(text);
}

/* Closes `fd`, which becomes standard input. */
static void begin(struct reading *reading, const struct inputs_options *options, int fd)
{
    REQUIRE(dup2(fd, STDIN_FILENO) == STDIN_FILENO && close(fd) == 0);
    *reading = (struct reading){0};
    REQUIRE(inputs_open(options, &reading->inputs, NULL) == 0);
}

static uint64_t read_file(const struct inputs_options *options, const uint8_t *data, size_t size)
{
    const int fd = memfd_create("inputs", 0);
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size);
    struct reading reading;
    begin(&reading, options, fd);
    finish(&reading, UINT64_MAX);
    return reading.digest;
}

static uint64_t read_pipe(const struct inputs_options *options, const uint8_t *data, size_t size,
                          size_t piece)
{
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    struct reading reading;
    begin(&reading, options, ends[0]);
    for (size_t at = 0; at < size && reading.status >= 0; at += piece) {
        REQUIRE(write(ends[1], data + at, MIN(piece, size - at)) > 0);
        drain(&reading, UINT64_MAX);
    }
    close(ends[1]);
    finish(&reading, UINT64_MAX);
    return reading.digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    const int source = data[0] % SOURCES;
    if (source == ARRAY || source == SWEEP) {
        read_option(source, data + 2, size - 2);
        return 0;
    }
    const char *const words[] = {source == TABLE_A       ? "a"
                                 : source == TABLE_INDEX ? "index"
                                                         : NULL,
                                 NULL};
    const struct inputs_options options = {
        .lines = source == LINES || source == NULS ? "-" : NULL,
        .null_separated = source == NULS,
        .group = source == LINES ? data[0] / SOURCES % 4 : 0,
        .commands = source == COMMANDS ? "-" : NULL,
        .table = source >= TABLE ? "-" : NULL,
        .placeholders = words,
    };
    REQUIRE(read_file(&options, data + 2, size - 2) ==
            read_pipe(&options, data + 2, size - 2, 1 + data[1]));
    return 0;
}
