/* What the built-in executor uses of the executor's side beyond its public interface. */
#pragma once

#include "proto/frame.h"

#include <inspan.h>

/* The lane's terms: its memory, the job's timeout, id and retries. Valid from setup to teardown. */
const Wire__Setup *task_terms(const inspan_task *task);

/* Sends the next chunk of this attempt's output, of at most TASK_CHUNK_BYTES. It blocks while the
 * client or the store is behind. Returns the chunk's number, from 1. */
#define TASK_CHUNK_BYTES (256 * KIB)
uint32_t task_send_chunk(inspan_task *task, const void *data, size_t size);

/* Sends the results of the batch's earlier packages now. */
void task_flush(inspan_task *task, inspan_buffer *result);

/* Returns when the broker has confirmed that it still counts on this attempt. If it has given the
 * worker up, this does not return: the executor is ended. */
void task_confirm(inspan_task *task);

/* Like inspan_fail, but with a cause; and what `work` has written to its result goes with the
 * failure. With `killed`, the signal may have been anybody's, and the package gets a few free runs.
 */
int task_fail_with(inspan_task *task, inspan_cause cause, bool killed, const char *message);
