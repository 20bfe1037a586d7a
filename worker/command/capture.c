#include "worker/command/capture.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/error.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <unistd.h>

int capture_init(struct capture *capture, inspan_task *task, inspan_error *error)
{
    *capture = (struct capture){.task = task, .packed = must(malloc(TASK_CHUNK_BYTES))};
    for (int stream = 0; stream < CAPTURE_STREAMS; stream++)
        capture->pipes[stream] = (struct pipe){-1, -1, .bytes = must(malloc(CAPTURE_BYTES))};
    if (getrandom(&capture->token, sizeof capture->token, 0) != sizeof capture->token)
        return error_system(error, "cannot get a random number");
    capture->token >>= 1; /* counting on from here never reaches 0 */
    return 0;
}

static void close_pipe(struct pipe *pipe)
{
    if (pipe->reader >= 0) {
        close(pipe->reader);
        close(pipe->writer);
    }
    pipe->reader = pipe->writer = -1;
    pipe->widened = false;
}

void capture_fini(struct capture *capture)
{
    for (int stream = 0; stream < CAPTURE_STREAMS; stream++) {
        close_pipe(&capture->pipes[stream]);
        free(capture->pipes[stream].bytes);
    }
    free(capture->packed);
}

static bool open_pipe(struct pipe *pipe)
{
    pipe->size = 0;
    /* The last command may have left it not blocking. */
    if (pipe->writer >= 0)
        return fcntl(pipe->writer, F_SETFL, 0) == 0;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    pipe->reader = ends[0];
    pipe->writer = ends[1];
    return true;
}

int capture_open(struct capture *capture, inspan_error *error)
{
    capture->token++;
    capture->chunks = 0;
    for (int stream = 0; stream < CAPTURE_STREAMS; stream++)
        if (!open_pipe(&capture->pipes[stream]))
            return error_system(error, "cannot make a pipe for a command");
    return 0;
}

static void send_stream(struct capture *capture, int stream)
{
    struct pipe *pipe = &capture->pipes[stream];
    if (pipe->size == 0)
        return;
    Command__Chunk chunk = COMMAND__CHUNK__INIT;
    chunk.token = capture->token;
    chunk.stream = stream;
    chunk.data = (ProtobufCBinaryData){pipe->size, pipe->bytes};
    const uint64_t start_ns = clock_now_ns();
    capture->chunks = task_send_chunk(capture->task, capture->packed,
                                      command__chunk__pack(&chunk, capture->packed));
    capture->blocked_ns += clock_now_ns() - start_ns;
    pipe->size = 0;
}

ssize_t capture_read(struct capture *capture, int stream, int fd)
{
    struct pipe *pipe = &capture->pipes[stream];
    const ssize_t got = read(fd, pipe->bytes + pipe->size, CAPTURE_BYTES - pipe->size);
    pipe->size += got > 0 ? (size_t)got : 0;
    if (pipe->size < CAPTURE_BYTES)
        return got;
    /* So the command can write the next chunk while this one leaves. */
    if (!pipe->widened)
        fcntl(fd, F_SETPIPE_SZ, (int)TASK_CHUNK_BYTES);
    pipe->widened = true;
    send_stream(capture, stream);
    return got;
}

/* It stops at what was there, since a process that is no descendant may hold the pipe too. */
void capture_close(struct capture *capture, bool reuse)
{
    for (int stream = 0; stream < CAPTURE_STREAMS; stream++) {
        struct pipe *pipe = &capture->pipes[stream];
        int waiting = 0;
        if (pipe->reader >= 0)
            ioctl(pipe->reader, FIONREAD, &waiting);
        for (ssize_t got = 1; waiting > 0 && got > 0; waiting -= (int)got)
            got = capture_read(capture, stream, pipe->reader);
        if (!reuse)
            close_pipe(pipe);
    }
}

void capture_remark(struct capture *capture, const char *text)
{
    struct pipe *pipe = &capture->pipes[COMMAND__CHUNK__STREAM__ERR];
    const size_t size = strlen(text);
    if (pipe->size + size >= CAPTURE_BYTES)
        send_stream(capture, COMMAND__CHUNK__STREAM__ERR);
    memcpy(pipe->bytes + pipe->size, text, size);
    pipe->size += size;
}

static size_t held_bytes(const struct capture *capture)
{
    return capture->pipes[0].size + capture->pipes[1].size;
}

bool capture_holds(const struct capture *capture)
{
    return held_bytes(capture) > 0;
}

void capture_send(struct capture *capture)
{
    for (int stream = 0; stream < CAPTURE_STREAMS; stream++)
        send_stream(capture, stream);
}

void capture_report(struct capture *capture, size_t most, Command__Result *result)
{
    if (held_bytes(capture) > most)
        capture_send(capture);
    const struct pipe *out = &capture->pipes[COMMAND__CHUNK__STREAM__OUT];
    const struct pipe *err = &capture->pipes[COMMAND__CHUNK__STREAM__ERR];
    result->out = (ProtobufCBinaryData){out->size, out->bytes};
    result->err = (ProtobufCBinaryData){err->size, err->bytes};
    result->chunks = capture->chunks;
    result->token = capture->chunks ? capture->token : 0;
}
