#include "libclient/task.h"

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
    const int code = fail(task, task->gpus ? INSPAN_EDEVICE : INSPAN_EFAILED, format, arguments);
    va_end(arguments);
    return code;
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
    return task->cores;
}

unsigned inspan_task_gpus(const inspan_task *task)
{
    return task->gpus;
}

unsigned inspan_task_variant(const inspan_task *task)
{
    return task->variant;
}
