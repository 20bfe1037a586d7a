#include "cli/scale/queue.h"

#include "common/error.h"
#include "common/util.h"

#include <stdlib.h>
#include <string.h>

static bool is_installed(const struct queue *queue)
{
    struct words command = {0};
    WORDS_ADD(&command, queue->submit[0], "--version");
    struct reply reply = tool_run(&command, NULL);
    reply_fini(&reply);
    return reply.started;
}

/* Slurm comes first, since it has a qsub of its own. */
int queue_choose(const char *name, const struct queue **queue, inspan_error *error)
{
    static const struct queue *const queues[] = {&queue_slurm, &queue_pbs};
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        *queue = queues[i];
        if (name && strcmp(name, queues[i]->name) != 0)
            continue;
        if (is_installed(queues[i]))
            return 0;
        if (name)
            return error_set(error, INSPAN_EINVAL, "there is no %s on PATH", queues[i]->submit[0]);
    }
    if (name)
        return error_set(error, INSPAN_EINVAL, "--scheduler takes slurm or pbs, not '%s'", name);
    return error_set(error, INSPAN_EINVAL, "there is neither sbatch nor qsub on PATH");
}

/* A long option may be cut short. A short one may follow flags, and its value may follow it. */
static bool is_option(const struct queue *queue, const char *word, const char *option)
{
    if (option[1] == '-') {
        const size_t length = strcspn(word, "=");
        return (length > 2 || !option[2]) && strncmp(word, option, MAX(length, 2)) == 0;
    }
    if (*word == '-' && *option == '-')
        word += 1 + strspn(word + 1, queue->flags);
    else if (*option == '-')
        return false;
    option += *option == '-';
    return strncmp(word, option, strlen(option)) == 0;
}

static int refuse(const struct queue *queue, const char *sigil, const char *name,
                  inspan_error *error)
{
    return error_set(error, INSPAN_EINVAL,
                     "%s's %s%s cannot be used: `inspan scale` submits its own script, one job at "
                     "a time, and must be able to follow each",
                     queue->submit[0], sigil, name);
}

int queue_check_words(const struct queue *queue, const char *const *words, inspan_error *error)
{
    for (; words && *words; words++)
        for (const char *const *option = queue->forbidden; *option; option++)
            if (is_option(queue, *words, *option))
                return refuse(queue, "", *option, error);
    for (const char *const *name = queue->forbidden_variables; *name; name++)
        if (getenv(*name))
            return refuse(queue, "$", *name, error);
    return 0;
}

const char *queue_line_after(const char *text, const char *start)
{
    for (const char *found = text; (found = strstr(found, start)); found++)
        if (found == text || found[-1] == '\n')
            return found + strlen(start);
    return NULL;
}
