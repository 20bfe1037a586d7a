/* There are two loads: the loop fills one while the thread writes the other. Making the descriptors
 * nonblocking instead would change them for every process that shares them. */
#include "cli/jobs/sink.h"

#include "common/alloc.h"
#include "common/util.h"
#include "proto/command/strings.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FULL_BYTES (256 * KIB)

/* In a load, before each run of bytes for one descriptor. */
struct heading {
    int fd;
    size_t size;
};

struct load {
    struct string bytes;
    size_t last; /* where the last heading is */
    bool for_terminal;
};

struct sink {
    uv_async_t written;
    struct load filling, writing;
    atomic_bool busy; /* the thread owns `writing` */
    atomic_int failure;
    bool started;
    pthread_t thread;
    sem_t work;
    pthread_mutex_t closing;
    bool abandoned; /* to a thread that is stuck in a write, until the process ends */

    bool terminal[STDERR_FILENO + 1];
    bool piped, mid_line;
    struct progress progress;
    struct tally tally;
};

static int write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        const ssize_t written = write(fd, data, size);
        if (written >= 0) {
            data += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

static int write_load(const struct string *bytes)
{
    int failure = 0;
    struct heading heading;
    for (size_t at = 0; at < bytes->size && !failure; at += sizeof heading + heading.size) {
        memcpy(&heading, bytes->data + at, sizeof heading);
        failure = write_all(heading.fd, bytes->data + at + sizeof heading, heading.size);
    }
    return failure;
}

static void *write_loads(void *user)
{
    struct sink *sink = user;
    while (TEMP_FAILURE_RETRY(sem_wait(&sink->work)) == 0 && sink->busy) {
        sink->failure = write_load(&sink->writing.bytes);
        pthread_mutex_lock(&sink->closing);
        sink->busy = false;
        if (!sink->abandoned)
            uv_async_send(&sink->written);
        pthread_mutex_unlock(&sink->closing);
    }
    return NULL;
}

static int start_thread(struct sink *sink)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGTTOU); /* `stty tostop` must still hold */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(&sink->thread, NULL, write_loads, sink);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    sink->started = !failure;
    return failure;
}

static void on_written(uv_async_t *async)
{
    uv_stop(async->loop);
}

struct sink *sink_open(uv_loop_t *loop)
{
    struct sink *sink = must_alloc(1, sizeof *sink);
    uv_async_init(loop, &sink->written, on_written);
    sink->written.data = sink;
    sem_init(&sink->work, 0, 0);
    pthread_mutex_init(&sink->closing, NULL);
    sink->terminal[STDOUT_FILENO] = isatty(STDOUT_FILENO);
    sink->terminal[STDERR_FILENO] = isatty(STDERR_FILENO);
    struct stat status;
    sink->piped = fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
    return sink;
}

static void on_closed(uv_handle_t *handle)
{
    struct sink *sink = handle->data;
    sem_destroy(&sink->work);
    pthread_mutex_destroy(&sink->closing);
    string_fini(&sink->filling.bytes);
    string_fini(&sink->writing.bytes);
    free(sink);
}

void sink_close(struct sink *sink)
{
    pthread_mutex_lock(&sink->closing);
    sink->abandoned = sink->busy;
    pthread_mutex_unlock(&sink->closing);
    if (sink->started && !sink->abandoned) {
        sem_post(&sink->work);
        pthread_join(sink->thread, NULL);
    }
    uv_close((uv_handle_t *)&sink->written, sink->abandoned ? NULL : on_closed);
}

bool sink_is_terminal(const struct sink *sink, int fd)
{
    return sink->terminal[fd];
}

static void load_add(struct load *load, int fd, const void *data, size_t size)
{
    struct heading heading = {0};
    if (load->bytes.size > 0)
        memcpy(&heading, load->bytes.data + load->last, sizeof heading);
    if (heading.fd != fd) {
        heading = (struct heading){fd};
        load->last = load->bytes.size;
        string_add(&load->bytes, &heading, sizeof heading);
    }
    heading.size += size;
    memcpy(load->bytes.data + load->last, &heading, sizeof heading);
    string_add(&load->bytes, data, size);
}

void sink_add(struct sink *sink, int fd, const void *data, size_t size)
{
    if (size == 0 || sink->failure)
        return;
    if (sink->terminal[fd]) {
        progress_hide(&sink->progress);
        sink->filling.for_terminal = true;
    }
    if (fd == STDERR_FILENO || (sink->terminal[fd] && sink->terminal[STDERR_FILENO]))
        sink->mid_line = ((const char *)data)[size - 1] != '\n';
    load_add(&sink->filling, fd, data, size);
}

void sink_end_line(struct sink *sink)
{
    if (sink->mid_line)
        sink_add(sink, STDERR_FILENO, "\n", 1);
}

void sink_flush(struct sink *sink)
{
    if (sink->filling.bytes.size == 0 || sink->busy || sink->failure)
        return;
    if (!sink->started)
        sink->failure = start_thread(sink);
    if (!sink->started)
        return;
    struct string spare = sink->writing.bytes;
    string_clear(&spare);
    sink->writing = sink->filling;
    sink->filling = (struct load){spare};
    sink->busy = true;
    sem_post(&sink->work);
}

bool sink_is_full(const struct sink *sink)
{
    return sink->filling.bytes.size >= FULL_BYTES && !sink->failure;
}

bool sink_is_empty(const struct sink *sink)
{
    return !sink->busy && (sink->filling.bytes.size == 0 || sink->failure);
}

int sink_failure(const struct sink *sink)
{
    return sink->failure;
}

bool sink_is_unread(const struct sink *sink)
{
    struct pollfd out = {STDOUT_FILENO};
    return sink->piped && poll(&out, 1, 0) > 0 && (out.revents & POLLERR);
}

bool sink_start_progress(struct sink *sink)
{
    progress_init(&sink->progress, true);
    return sink->progress.enabled;
}

static bool is_in_background(void)
{
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

/* Drawing erases the line, so it waits while a command's last line has no end, or the shell has the
 * terminal. */
void sink_show_progress(struct sink *sink, struct tally tally)
{
    sink->tally = tally;
    if (sink->progress.enabled && is_in_background()) {
        sink->progress.shown = false;
        sink->progress.drawn_ns = 0;
        return;
    }
    if (!sink->mid_line && !sink->filling.for_terminal &&
        !(sink->busy && sink->writing.for_terminal))
        progress_update(&sink->progress, tally);
}

void sink_end_progress(struct sink *sink)
{
    if (sink->progress.drawn_ns) {
        fputs(sink->mid_line ? "\n" : "", stderr);
        sink->mid_line = false;
        progress_finish(&sink->progress, sink->tally);
    }
    progress_init(&sink->progress, false);
}
