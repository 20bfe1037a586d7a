#include "libclient/task.h"

#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

static int fail(inspan_task *task, int code, const char *format, va_list arguments)
{
    task->error.code = code;
    vsnprintf(task->error.message, sizeof task->error.message, format, arguments);
    return code;
}

int inspan_fail(inspan_task *task, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int code = fail(task, INSPAN_EFAILED, format, arguments);
    va_end(arguments);
    return code;
}

int inspan_fail_device(inspan_task *task, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int code =
        fail(task, task->terms->gpus ? INSPAN_EDEVICE : INSPAN_EFAILED, format, arguments);
    va_end(arguments);
    return code;
}

int inspan_fail_text(inspan_task *task, bool of_device, const char *text)
{
    return of_device ? inspan_fail_device(task, "%s", text) : inspan_fail(task, "%s", text);
}

uint64_t inspan_task_index(const inspan_task *task)
{
    return task->index;
}

unsigned inspan_task_attempt(const inspan_task *task)
{
    return task->attempt;
}

inspan_bytes inspan_task_shared(const inspan_task *task)
{
    return (inspan_bytes){task->shared.size ? (const void *)task->shared.data : "",
                          task->shared.size};
}

void *inspan_task_state(const inspan_task *task)
{
    return task->state;
}

unsigned inspan_task_cores(const inspan_task *task)
{
    return task->terms->cores;
}

unsigned inspan_task_gpus(const inspan_task *task)
{
    return task->terms->gpus;
}

unsigned inspan_task_variant(const inspan_task *task)
{
    return task->terms->variant;
}

const Wire__Setup *task_terms(const inspan_task *task)
{
    return task->terms;
}

int task_fail_with(inspan_task *task, inspan_cause cause, bool killed, const char *message)
{
    task->cause = cause;
    task->killed = killed;
    return error_set(&task->error, INSPAN_EFAILED, "%s", message);
}

/* Sends a frame that the worker answers, and waits until at most `open` are unanswered. */
static void ask(inspan_task *task, Wire__Frame *frame, unsigned open)
{
    link_send(task->link, frame);
    link_flush(task->link);
    for (task->unanswered++; task->unanswered > open || link_backlog(task->link) > 0;)
        uv_run(task->loop, UV_RUN_ONCE);
}

uint32_t task_send_chunk(inspan_task *task, const void *data, size_t size)
{
    task->chunks = task->chunk_index == task->index ? task->chunks + 1 : 1;
    task->chunk_index = task->index;
    Wire__Printed *printed = MESSAGE(Printed, printed, .text = {size, (uint8_t *)data},
                                     .index = task->index, .chunk = task->chunks);
    ask(task, FRAME(PRINTED, printed, printed), 1);
    return task->chunks;
}

void task_confirm(inspan_task *task)
{
    ask(task, FRAME(CONFIRM, confirm, MESSAGE(Confirm, confirm)), 0);
}

void task_flush(inspan_task *task, inspan_buffer *result)
{
    buffer_flush(result);
    link_flush(task->link);
}
