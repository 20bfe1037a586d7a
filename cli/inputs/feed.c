/* Standard input is shared with the shell and with other programs, so it is never made nonblocking.
 * It is read only when poll says so, and loops watch it through an epoll descriptor of ours. */
#include "cli/inputs/feed.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
#define READS_PER_TURN 16 /* so that endless blank lines do not keep the caller from its loop */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int feed_refuse(const struct feed *feed, size_t line, inspan_error *error, int code,
                const char *format, ...)
{
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return error_set(error, code, "%.400s: line %zu: %s", feed->name, line, cause);
}

bool feed_has_extension(const struct feed *feed, const char *extension)
{
    const char *dot = strrchr(feed->name, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

static int unreadable(const struct feed *feed, inspan_error *error)
{
    return error_set(error, INSPAN_EINVAL, "cannot read %.400s: %s", feed->name, strerror(errno));
}

static int watch(struct feed *feed, inspan_error *error)
{
    struct epoll_event event = {.events = EPOLLIN};
    feed->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (feed->epoll_fd >= 0 && epoll_ctl(feed->epoll_fd, EPOLL_CTL_ADD, feed->fd, &event) == 0)
        return 0;
    if (errno != EPERM)
        return error_system(error, "cannot watch %s", feed->name);
    /* It is always ready, as /dev/null is. */
    close(feed->epoll_fd);
    feed->epoll_fd = -1;
    return 0;
}

int feed_init(struct feed *feed, const char *path, enum feed_kind kind, inspan_error *error)
{
    const bool named = strcmp(path, "-") != 0;
    *feed = (struct feed){
        .name = named ? path : "standard input",
        .kind = kind,
        .epoll_fd = -1,
        .limit = UINT64_MAX,
        .data = must_alloc(1, 1),
        .room = 1,
        .next.number = 1,
        .cr_ends = kind == FEED_TABLE,
    };
    /* A blocking open of a FIFO would wait for its writer. */
    feed->fd = named ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : STDIN_FILENO;
    feed->owns_fd = named && feed->fd >= 0;
    struct stat status;
    if (feed->fd < 0 || fstat(feed->fd, &status) != 0)
        return unreadable(feed, error);
    feed->origin = lseek(feed->fd, 0, SEEK_CUR);
    feed->file_size = status.st_size;
    feed->regular = S_ISREG(status.st_mode) && feed->origin >= 0;
    return feed->regular ? 0 : watch(feed, error);
}

void feed_fini(struct feed *feed)
{
    if (feed->owns_fd)
        close(feed->fd);
    if (feed->epoll_fd >= 0)
        close(feed->epoll_fd);
    free(feed->data);
}

static void make_room(struct feed *feed)
{
    const size_t spent = feed->holding ? 0 : feed->next.offset - feed->base;
    if (spent > 0) {
        feed->size -= spent;
        feed->base += spent;
        memmove(feed->data, feed->data + spent, feed->size + 1);
    }
    if (feed->size + READ_BYTES >= feed->room) {
        feed->room = 2 * (feed->size + READ_BYTES);
        feed->data = must(realloc(feed->data, feed->room));
    }
}

static bool must_wait(struct feed *feed)
{
    struct pollfd input = {.fd = feed->fd, .events = POLLIN};
    return feed->epoll_fd >= 0 && (++feed->reads % READS_PER_TURN == 0 || poll(&input, 1, 0) <= 0);
}

static int fill(struct feed *feed, inspan_error *error)
{
    if (must_wait(feed))
        return INPUTS_WAIT;
    make_room(feed);
    const size_t wanted = MIN(READ_BYTES, feed->limit - feed->base - feed->size);
    const ssize_t got = TEMP_FAILURE_RETRY(read(feed->fd, feed->data + feed->size, wanted));
    if (got < 0)
        return errno == EAGAIN && feed->epoll_fd >= 0 ? INPUTS_WAIT : unreadable(feed, error);
    feed->size += (size_t)got;
    feed->data[feed->size] = '\0';
    feed->ended = got == 0;
    return INPUTS_READY;
}

static const char *unread(const struct feed *feed)
{
    return feed->data + (feed->next.offset - feed->base);
}

/* Returns whether the end of the next line is at hand. */
static bool scan(struct feed *feed)
{
    const char *end = feed->data + feed->size;
    if (feed->after_cr && unread(feed) < end) {
        feed->after_cr = false;
        feed->after_crlf = *unread(feed) == '\n';
        feed->next.offset += feed->after_crlf;
    }
    const char *text = unread(feed);
    const char *ends = feed->kind == FEED_NULS ? "" : feed->cr_ends ? "\r\n" : "\n";
    feed->scanned += strcspn(text + feed->scanned, ends);
    if (feed->ended && feed->next.number == 1 && feed->kind == FEED_LINES &&
        text + feed->scanned == end) {
        feed->cr_ends = true;
        feed->scanned = strcspn(text, "\r");
    }
    return text + feed->scanned < end;
}

static void take(struct feed *feed, bool has_end, struct line *line)
{
    *line = (struct line){
        .text = unread(feed),
        .size = feed->scanned,
        .place = feed->next,
        .ends_in_cr = unread(feed)[feed->scanned] == '\r',
        .follows_crlf = feed->after_crlf,
    };
    feed_return(feed,
                (struct place){feed->next.offset + line->size + has_end, feed->next.number + 1});
    feed->after_cr = line->ends_in_cr;
    if (feed->kind == FEED_NULS)
        return;
    const size_t mark = strlen(BYTE_ORDER_MARK);
    if (line->place.number == 1 && strncmp(line->text, BYTE_ORDER_MARK, mark) == 0) {
        line->text += mark;
        line->size -= mark;
    }
    line->size -= line->size > 0 && line->text[line->size - 1] == '\r';
}

static int refuse_nul(const struct feed *feed, inspan_error *error)
{
    return feed_refuse(feed, feed->next.number, error, INSPAN_EINVAL, "a NUL byte; %s",
                       feed->kind == FEED_TABLE
                           ? "the file is UTF-16 or not text: save it as UTF-8"
                           : "pass -0 if NULs separate the values, as after find -print0, or "
                             "save the file as UTF-8 if it is UTF-16");
}

int feed_next(struct feed *feed, struct line *line, inspan_error *error)
{
    for (;;) {
        const bool has_end = scan(feed);
        if (feed->scanned > INPUTS_MAX_ROW_BYTES)
            return feed_refuse(feed, feed->next.number, error, INSPAN_ELIMIT,
                               "longer than the limit of %d MiB", INPUTS_MAX_ROW_BYTES >> 20);
        if (has_end && feed->kind != FEED_NULS && unread(feed)[feed->scanned] == '\0')
            return refuse_nul(feed, error);
        if (has_end || (feed->ended && feed->scanned > 0)) {
            take(feed, has_end, line);
            return INPUTS_READY;
        }
        const int status = feed->ended ? INPUTS_END : fill(feed, error);
        if (status != INPUTS_READY)
            return status;
    }
}

void feed_return(struct feed *feed, struct place place)
{
    feed->next = place;
    feed->scanned = 0;
    feed->after_cr = feed->after_crlf = false;
}

int feed_rewind(struct feed *feed, inspan_error *error)
{
    if (lseek(feed->fd, feed->origin, SEEK_SET) < 0)
        return unreadable(feed, error);
    feed->limit = feed->base + feed->size;
    feed->base = feed->size = 0;
    feed->data[0] = '\0';
    feed->ended = false;
    feed_return(feed, (struct place){.number = 1});
    return 0;
}
