#include "worker/command/draft.h"

#include "common/alloc.h"
#include "common/error.h"
#include "worker/command/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int refuse(const char *target, inspan_error *error)
{
    return error_system(error, "cannot write %s for --output", target);
}

/* Renaming would replace whatever has the name, even a device. */
static int check_target(const char *target, inspan_error *error)
{
    struct stat status;
    const int found = stat(target, &status);
    if (target[strlen(target) - 1] == '/' || (found == 0 && !S_ISREG(status.st_mode)))
        return error_set(error, INSPAN_EINVAL, "cannot write %s for --output: it is not a file",
                         target);
    return found == 0 || errno == ENOENT ? 0 : refuse(target, error);
}

static int name_draft(struct draft *draft, const char *target, uint64_t token, inspan_error *error)
{
    char *copy = must_strdup(target);
    const char *folder = dirname(copy);
    char absolute[PATH_MAX];
    int code = 0;
    if (!realpath(folder, absolute)) {
        code = folders_make(folder, "for --output", error);
        if (code == 0 && !realpath(folder, absolute))
            code = refuse(target, error);
    }
    if (code == 0)
        draft->path = must_format("%s/.inspan-%016" PRIx64 ".part", absolute, token);
    free(copy);
    return code;
}

int draft_open(struct draft *draft, const struct den *den, const char *target, uint64_t token,
               inspan_error *error)
{
    int code = check_target(target, error);
    if (code == 0)
        code = name_draft(draft, target, token, error);
    if (code != 0)
        return code;
    den_note(den, draft->path);
    draft->fd = open(draft->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    return draft->fd < 0 ? refuse(target, error) : 0;
}

int draft_sync(const struct draft *draft, const char *target, inspan_error *error)
{
    return fdatasync(draft->fd) == 0 || errno == EINVAL ? 0 : refuse(target, error);
}

int draft_publish(const struct draft *draft, const char *target, inspan_error *error)
{
    return rename(draft->path, target) == 0 ? 0 : refuse(target, error);
}

void draft_close(struct draft *draft, const struct den *den)
{
    if (!draft->path)
        return;
    if (draft->fd >= 0) {
        close(draft->fd);
        unlink(draft->path);
    }
    den_note(den, NULL);
    free(draft->path);
    *draft = (struct draft){0};
}
