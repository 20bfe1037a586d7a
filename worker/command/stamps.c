#include "worker/command/stamps.h"

#include "common/alloc.h"
#include "proto/command/result.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Takes `path` over. Returns whether it made a stamp. */
static bool add(Command__Result *result, char *path, bool always)
{
    Command__Stamp stamp;
    if (!stamp_take(AT_FDCWD, path, &stamp) && !always) {
        free(path);
        return false;
    }
    result->stamps =
        must(reallocarray(result->stamps, result->n_stamps + 1, sizeof(Command__Stamp *)));
    result->stamps[result->n_stamps] = must_alloc(1, sizeof stamp);
    *result->stamps[result->n_stamps++] = stamp;
    return true;
}

/* These are made anew for each process that looks. */
static bool is_fleeting(const char *path)
{
    static const char *const folders[] = {"/proc/", "/sys/", "/dev/std", "/dev/fd/"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        if (strncmp(path, folders[i], strlen(folders[i])) == 0)
            return true;
    return false;
}

static bool add_argument(Command__Result *result, const char *workdir, const char *word)
{
    if (!*word || strnlen(word, PATH_MAX) == PATH_MAX || is_fleeting(word))
        return false;
    const bool elsewhere = workdir && *word != '/';
    return add(result, elsewhere ? must_format("%s/%s", workdir, word) : must_strdup(word), false);
}

void stamps_take(Command__Result *result, const struct invocation *invocation)
{
    for (size_t i = 0; i < invocation->depends.count; i++)
        add(result, must_strdup(invocation->depends.items[i]), true);
    for (size_t i = 0; i < invocation->mentioned.count; i++) {
        const char *word = invocation->mentioned.items[i];
        const char *equals = strchr(word, '=');
        if (!add_argument(result, invocation->workdir, word) && equals)
            add_argument(result, invocation->workdir, equals + 1);
    }
}

void stamps_free(Command__Result *result)
{
    for (size_t i = 0; i < result->n_stamps; i++) {
        free(result->stamps[i]->path);
        free(result->stamps[i]);
    }
    free(result->stamps);
}
