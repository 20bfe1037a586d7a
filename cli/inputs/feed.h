/* The lines of a file, a pipe or a terminal, read without waiting. */
#pragma once

#include "cli/inputs/inputs.h"

#include <sys/types.h>

enum feed_kind {
    FEED_LINES, /* end in LF or CRLF; in CR only if the input has no LF at all */
    FEED_TABLE, /* end in LF, CRLF or CR */
    FEED_NULS,  /* end in NUL, and keep a byte-order mark */
};

/* Where a line starts. */
struct place {
    uint64_t offset;
    size_t number; /* from 1 */
};

/* Valid until the next feed_next. */
struct line {
    const char *text; /* without its end, and with no NUL of its own */
    size_t size;
    struct place place;
    bool ends_in_cr; /* in a table: CR, or CRLF, whose LF may be yet to come */
    bool follows_crlf;
};

struct feed {
    const char *name; /* for messages */
    enum feed_kind kind;
    int fd;
    int epoll_fd; /* -1 if reading never waits */
    bool owns_fd, regular;
    off_t origin, file_size; /* of a regular file, when it was opened */
    uint64_t limit;          /* bytes to read at most */
    unsigned reads;

    char *data; /* `size` bytes, from the offset `base`, and a NUL */
    size_t size, room;
    uint64_t base;
    bool ended;

    struct place next;
    size_t scanned; /* bytes of the next line that are known not to end it */
    bool cr_ends, after_cr, after_crlf;
    bool holding;
};

/* Call feed_fini also after a failure. */
int feed_init(struct feed *feed, const char *path, enum feed_kind kind, inspan_error *error);
void feed_fini(struct feed *feed);

/* Returns INPUTS_READY, INPUTS_WAIT, INPUTS_END or an error: a NUL, or a line past the limit. */
int feed_next(struct feed *feed, struct line *line, inspan_error *error);

/* Goes back to the last line, or to an earlier one that was read while `holding` was set. */
void feed_return(struct feed *feed, struct place place);

/* Reads a regular file again from the start, as far as the first time. */
int feed_rewind(struct feed *feed, inspan_error *error);

bool feed_has_extension(const struct feed *feed, const char *extension);

/* Sets "NAME: line N: ..." and returns `code`. */
int feed_refuse(const struct feed *feed, size_t line, inspan_error *error, int code,
                const char *format, ...) __attribute__((format(printf, 5, 6)));
