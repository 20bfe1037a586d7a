#include "worker/command/folders.h"

#include "common/alloc.h"
#include "common/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool make_one(const char *path)
{
    return mkdir(path, ACCESSPERMS) == 0 || errno == EEXIST;
}

int folders_make(const char *path, const char *what, inspan_error *error)
{
    if (make_one(path))
        return 0;
    char *prefix = must_strdup(path);
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        make_one(prefix);
    }
    free(prefix);
    return make_one(path) ? 0 : error_system(error, "cannot make the directory %s %s", path, what);
}

static void remove_entry(int parent, const char *name, dev_t device)
{
    struct stat status;
    if (unlinkat(parent, name, 0) == 0 ||
        fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISDIR(status.st_mode) ||
        status.st_dev != device)
        return;
    if ((status.st_mode & S_IRWXU) != S_IRWXU)
        fchmodat(parent, name, S_IRWXU, 0);
    const int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : must(fdopendir(fd));
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_entry(fd, entry->d_name, device);
    if (listing)
        closedir(listing);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void folders_remove(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0)
        remove_entry(AT_FDCWD, path, status.st_dev);
}
