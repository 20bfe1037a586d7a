/* backlog submit|resume COUNT
 * Submits a kept job and leaves; or runs the same job again, and tells when its first result came.
 */
#include "client.h"

#include <unistd.h>

struct run {
    struct async_job async;
    uint64_t count, written, done;
};

static void write_more(void *user, inspan_stream *stream)
{
    struct run *run = user;
    int status = 0;
    while (run->written < run->count && status != INSPAN_WAIT)
        status = write_small(stream, run->written++);
    if (run->written == run->count)
        inspan_end(stream);
}

static int leave_at_first_result(void *user, uint64_t index, inspan_bytes result)
{
    struct run *run = user;
    check_result(result, SMALL_BYTES, index, &run->done);
    printf("{\"at_s\": %.6f}\n", now_s());
    fflush(stdout);
    _exit(0);
}

int main(int argc, char **argv)
{
    inspan_serve(&(inspan_program){.work = echo});
    if (argc != 3)
        die("usage: backlog submit|resume COUNT");

    struct run run = {.count = (uint64_t)number(argv[2])};
    const bool submit = strcmp(argv[1], "submit") == 0;
    /* The executor gets no arguments: they differ between the runs, and would make two jobs. */
    const char *const program[] = {argv[0], NULL};
    const double start_s = now_s();
    run_async_job(
        (inspan_job){
            .process = leave_at_first_result, .user = &run, .name = "backlog", .program = program},
        (inspan_stream_options){.on_writable = write_more, .detached = submit}, write_more);
    if (!submit || run.written != run.count)
        die("the job ended early");
    printf("{\"rate\": %g}\n", (double)run.count / (now_s() - start_s));
    return 0;
}
