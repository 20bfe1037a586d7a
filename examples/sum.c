/* A whole analytics program: the sum of the first million squares, one package for each. */
#include <inspan.h>
#include <stdio.h>
#include <string.h>

static int build(void *user, uint64_t index, inspan_buffer *package)
{
    return index < 1000000 ? inspan_append(package, &index, sizeof index) : INSPAN_END;
}

static int work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    uint64_t n;
    memcpy(&n, package.data, sizeof n);
    n *= n;
    return inspan_append(result, &n, sizeof n);
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    uint64_t n;
    memcpy(&n, result.data, sizeof n);
    *(uint64_t *)user += n;
    return 0;
}

int main(void)
{
    inspan_serve(&(inspan_program){.work = work}); /* on a worker: serves, and never returns */

    uint64_t sum = 0;
    inspan_error error;
    inspan_job job = {.build = build, .process = process, .user = &sum};
    if (inspan_run(&job, &error) != 0) {
        fprintf(stderr, "%s\n", error.message);
        return inspan_exit_status(&error);
    }
    printf("%llu\n", (unsigned long long)sum);
}
