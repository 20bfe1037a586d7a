/* hold
 * A client that runs one package, prints a line, and keeps its job open until its input ends. */
#include "client.h"

static int build(void *user, uint64_t index, inspan_buffer *package)
{
    return index == 0 ? build_package(package, SMALL_BYTES, index) : INSPAN_END;
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    check_result(result, SMALL_BYTES, index, user);
    puts("{}");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}

int main(void)
{
    inspan_serve(&(inspan_program){.work = echo});

    uint64_t done = 0;
    run_job((inspan_job){.build = build, .process = process, .user = &done, .window = 1});
    return 0;
}
