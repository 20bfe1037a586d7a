#include "proto/command/lookup.h"

#include "common/alloc.h"
#include "common/error.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

static bool is_executable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    errno = S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static char *search(const char *name)
{
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : DEFAULT_PATH, *end;; at = end + 1) {
        end = strchrnul(at, ':');
        char *path = must_format("%.*s%s/%s", (int)(end - at), at, end == at ? "." : "", name);
        if (is_executable(path))
            return path;
        free(path);
        if (!*end)
            return NULL;
    }
}

int binary_find(const char *name, bool absolute, char **path, inspan_error *error)
{
    const bool bare = !strchr(name, '/');
    if (!bare && !is_executable(name))
        return error_system(error, "cannot start %s", name);
    char *found = bare ? search(name) : must_strdup(name);
    if (!found && is_executable(name))
        return error_set(error, INSPAN_ESYSTEM, "cannot start %s: it is not on PATH; write ./%s",
                         name, name);
    if (!found)
        return error_set(error, INSPAN_ESYSTEM, "cannot start %s: it is not on PATH%s", name,
                         strchr(name, ' ') ? "; a command in one word needs --shell" : "");
    char directory[PATH_MAX];
    if (!absolute || *found == '/' || !getcwd(directory, sizeof directory)) {
        *path = found;
        return 0;
    }
    *path = must_format("%s/%s", directory, found);
    free(found);
    return 0;
}
