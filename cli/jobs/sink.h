/* Standard output and error, written in the order given by a thread of their own, so that a reader
 * who stops never stops the loop. The progress bar makes way for what goes to a terminal. */
#pragma once

#include "libclient/progress.h"

#include <stddef.h>
#include <uv.h>

struct sink;

/* Stops the loop whenever the thread has finished a write. */
struct sink *sink_open(uv_loop_t *loop);

/* For the end of the process: what is not written by now is lost. It is freed as the loop runs. */
void sink_close(struct sink *sink);

bool sink_is_terminal(const struct sink *sink, int fd);

/* Only buffers; the caller looks at sink_is_full. After a failure it drops everything. */
void sink_add(struct sink *sink, int fd, const void *data, size_t size);

/* Ends the line that standard error is in the middle of, if any. */
void sink_end_line(struct sink *sink);

/* Hands what is buffered to the thread, if that is free. */
void sink_flush(struct sink *sink);

bool sink_is_full(const struct sink *sink);
bool sink_is_empty(const struct sink *sink);

/* The errno of the write that failed, or 0. */
int sink_failure(const struct sink *sink);

/* Whether standard output is a pipe whose reader has gone. */
bool sink_is_unread(const struct sink *sink);

/* Returns whether there will be a bar. */
bool sink_start_progress(struct sink *sink);
void sink_show_progress(struct sink *sink, struct tally tally);

/* Call it when the sink is empty. */
void sink_end_progress(struct sink *sink);
