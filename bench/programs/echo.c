/* echo SIZE COUNT SECONDS [NAME]
 * Streams packages through inspan_run, until either limit is reached. */
#include "client.h"

struct run {
    size_t size;
    uint64_t count, built, done;
    struct timer timer;
};

static int build(void *user, uint64_t index, inspan_buffer *package)
{
    struct run *run = user;
    if (index == run->count || timer_over(&run->timer, run->size))
        return INSPAN_END;
    run->built++;
    return build_package(package, run->size, index);
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    struct run *run = user;
    check_result(result, run->size, index, &run->done);
    return 0;
}

int main(int argc, char **argv)
{
    inspan_serve(&(inspan_program){.work = echo});
    if (argc < 4)
        die("usage: echo SIZE COUNT SECONDS [NAME]");

    const double start_s = now_s();
    struct run run = {.size = (size_t)number(argv[1]), .count = (uint64_t)number(argv[2])};
    run.timer.end_s = start_s + number(argv[3]);
    run_job((inspan_job){.build = build, .process = process, .user = &run, .name = argv[4]});
    if (run.done != run.built)
        die("results are missing");
    printf("{\"rate\": %g, \"cpu_s\": %g}\n", (double)run.done / (now_s() - start_s),
           clock_s(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}
