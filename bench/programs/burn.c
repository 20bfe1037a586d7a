/* burn SHORTEST_S LONGEST_S TOTAL_S
 * Packages that each burn CPU time, log-uniform between the two lengths and TOTAL_S in all. */
#include "client.h"

#include <math.h>

struct package {
    uint64_t index;
    double cpu_s; /* to burn; in a result, burnt */
};

struct run {
    double shortest_s, spread, left_s, burnt_s;
    uint64_t built, done;
    unsigned short seed[3];
};

static int work(inspan_task *task, inspan_bytes bytes, inspan_buffer *result)
{
    struct package package;
    memcpy(&package, bytes.data, sizeof package);
    const double start_s = clock_s(CLOCK_THREAD_CPUTIME_ID);
    double burnt_s;
    do
        burnt_s = clock_s(CLOCK_THREAD_CPUTIME_ID) - start_s;
    while (burnt_s < package.cpu_s);
    package.cpu_s = burnt_s;
    return inspan_append(result, &package, sizeof package);
}

static int build(void *user, uint64_t index, inspan_buffer *buffer)
{
    struct run *run = user;
    if (run->left_s <= 0)
        return INSPAN_END;
    const struct package package = {index, run->shortest_s * pow(run->spread, erand48(run->seed))};
    run->left_s -= package.cpu_s;
    run->built++;
    return inspan_append(buffer, &package, sizeof package);
}

static int process(void *user, uint64_t index, inspan_bytes bytes)
{
    struct run *run = user;
    struct package result;
    if (bytes.size != sizeof result)
        die("a result is of the wrong size");
    memcpy(&result, bytes.data, sizeof result);
    if (result.index != index || index != run->done++ || result.cpu_s < run->shortest_s)
        die("a result is wrong");
    run->burnt_s += result.cpu_s;
    return 0;
}

int main(int argc, char **argv)
{
    inspan_serve(&(inspan_program){.work = work});
    if (argc != 4)
        die("usage: burn SHORTEST_S LONGEST_S TOTAL_S");

    struct run run = {.shortest_s = number(argv[1]), .left_s = number(argv[3]), .seed = {1, 2, 3}};
    run.spread = number(argv[2]) / run.shortest_s;
    const double start_s = now_s();
    run_job((inspan_job){.build = build, .process = process, .user = &run});
    if (run.done != run.built)
        die("results are missing");
    printf("{\"burnt_s\": %g, \"wall_s\": %g}\n", run.burnt_s, now_s() - start_s);
    return 0;
}
