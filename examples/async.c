/* The asynchronous interface: a job on the program's own libuv loop. It counts the primes below a
 * million, a thousand numbers to a package, and writes packages only while there is room. */
#include <inspan/async.h>
#include <stdio.h>
#include <string.h>
#include <uv.h>

#define LIMIT 1000000
#define STEP 1000

struct census {
    inspan_client *client;
    uint32_t next;
    uint32_t primes;
    int status;
};

static bool is_prime(uint32_t n)
{
    for (uint32_t divisor = 2; divisor * divisor <= n; divisor++)
        if (n % divisor == 0)
            return false;
    return n >= 2;
}

static int work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    uint32_t first;
    memcpy(&first, package.data, sizeof first);
    uint32_t primes = 0;
    for (uint32_t n = first; n < first + STEP; n++)
        primes += is_prime(n);
    return inspan_append(result, &primes, sizeof primes);
}

static int on_result(void *user, uint64_t index, inspan_bytes result)
{
    uint32_t primes;
    memcpy(&primes, result.data, sizeof primes);
    ((struct census *)user)->primes += primes;
    return 0;
}

static void on_writable(void *user, inspan_stream *stream)
{
    struct census *census = user;
    int code = 0;
    for (; code == 0 && census->next < LIMIT; census->next += STEP)
        code = inspan_write(stream, &census->next, sizeof census->next);
    if (code < 0)
        inspan_cancel(stream);
    else if (census->next == LIMIT)
        inspan_end(stream);
}

static void on_end(void *user, const inspan_error *error)
{
    struct census *census = user;
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        census->status = inspan_exit_status(error);
    } else {
        printf("%u\n", census->primes);
    }
    inspan_close(census->client); /* lets the loop end */
}

int main(void)
{
    inspan_serve(&(inspan_program){.work = work});

    uv_loop_t *loop = uv_default_loop();
    struct census census = {0};
    inspan_error error;
    if (inspan_connect(loop, &(inspan_client_options){.start = true}, &census.client, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return inspan_exit_status(&error);
    }

    const inspan_job job = {.process = on_result, .user = &census, .unordered = true};
    const inspan_stream_options options = {.on_writable = on_writable, .on_end = on_end};
    inspan_stream *stream;
    if (inspan_open(census.client, &job, &options, &stream, &error) == 0)
        on_writable(&census, stream);
    else
        on_end(&census, &error);

    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    return census.status;
}
