/* trip run|async PAUSE_S SECONDS
 * Round trips of one package at a time, through inspan_run or the asynchronous interface. A trip
 * lasts from the end of the pause after one result to the next result. */
#include "client.h"

#include <unistd.h>

#define WARM_UP_TRIPS 50
#define MOST_TRIPS 1000000

struct run {
    struct async_job async;
    double pause_s, seconds, end_s, left_s;
    uint64_t done;
    double *trips_s;
    size_t count;
};

static bool over(const struct run *run)
{
    return run->count == MOST_TRIPS || (run->count && run->left_s >= run->end_s);
}

static int build(void *user, uint64_t index, inspan_buffer *package)
{
    return over(user) ? INSPAN_END : build_package(package, SMALL_BYTES, index);
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    struct run *run = user;
    check_result(result, SMALL_BYTES, index, &run->done);
    if (run->done > WARM_UP_TRIPS)
        run->trips_s[run->count++] = now_s() - run->left_s;
    else
        run->end_s = now_s() + run->seconds;
    if (run->done >= WARM_UP_TRIPS && run->pause_s > 0)
        usleep((useconds_t)(1e6 * run->pause_s));
    run->left_s = now_s();
    return 0;
}

static void write_next(void *user, inspan_stream *stream)
{
    const struct run *run = user;
    if (over(run))
        inspan_end(stream);
    else
        write_small(stream, run->done);
}

static int process_and_write(void *user, uint64_t index, inspan_bytes result)
{
    struct run *run = user;
    process(run, index, result);
    write_next(run, run->async.stream);
    return 0;
}

static int compare(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    inspan_serve(&(inspan_program){.work = echo});
    if (argc != 4)
        die("usage: trip run|async PAUSE_S SECONDS");

    struct run run = {.pause_s = number(argv[2]), .seconds = number(argv[3])};
    run.trips_s = allocate(MOST_TRIPS, sizeof *run.trips_s);
    if (strcmp(argv[1], "async") == 0)
        run_async_job((inspan_job){.process = process_and_write, .user = &run},
                      (inspan_stream_options){0}, write_next);
    else
        run_job((inspan_job){.build = build, .process = process, .user = &run, .window = 1});
    if (!run.count)
        die("results are missing");
    qsort(run.trips_s, run.count, sizeof *run.trips_s, compare);
    printf("{\"trip_s\": %g}\n", run.trips_s[run.count / 2]);
    free(run.trips_s);
    return 0;
}
