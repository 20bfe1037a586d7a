#include "worker/output.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void pass_on(struct output *output, size_t size)
{
    if (size == 0)
        return;
    if (!output->on_text(output, output->text, size)) {
        output->paused = true;
        uv_poll_stop(&output->poll);
    }
    output->size -= size;
    memmove(output->text, output->text + size, output->size);
}

static ssize_t read_some(struct output *output)
{
    const ssize_t got =
        read(output->fd, output->text + output->size, sizeof output->text - output->size);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        output->ended = true;
        uv_poll_stop(&output->poll);
    }
    if (got <= 0)
        return got;
    output->size += (size_t)got;
    const uint8_t *newline = memrchr(output->text, '\n', output->size);
    if (newline)
        pass_on(output, (size_t)(newline + 1 - output->text));
    else if (output->size == sizeof output->text)
        pass_on(output, output->size);
    return got;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    read_some(CONTAINER_OF(poll, struct output, poll));
}

void output_open(struct output *output, uv_loop_t *loop, int fd,
                 bool (*on_text)(struct output *, const uint8_t *, size_t))
{
    output->fd = fd;
    output->on_text = on_text;
    uv_poll_init(loop, &output->poll, fd);
    uv_poll_start(&output->poll, UV_READABLE, on_readable);
}

/* It stops at what was there, since the child may print without end. */
void output_flush(struct output *output)
{
    int waiting = 0;
    ioctl(output->fd, FIONREAD, &waiting);
    for (ssize_t got = 1; waiting > 0 && got > 0; waiting -= (int)got)
        got = read_some(output);
    pass_on(output, output->size);
}

void output_resume(struct output *output)
{
    if (output->paused && !output->ended)
        uv_poll_start(&output->poll, UV_READABLE, on_readable);
    output->paused = false;
}

void output_close(struct output *output, uv_close_cb on_closed)
{
    uv_close((uv_handle_t *)&output->poll, on_closed);
    close(output->fd);
}
