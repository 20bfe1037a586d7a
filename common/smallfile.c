#include "common/smallfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int check_length(int length)
{
    if (length < PATH_MAX)
        return 0;
    errno = ENAMETOOLONG;
    return -1;
}

int smallfile_path(char path[PATH_MAX], const char *directory, const char *name)
{
    return check_length(snprintf(path, PATH_MAX, "%s/%s", directory, name));
}

ssize_t smallfile_read_fd(int fd, char *text, size_t size)
{
    size_t used = 0;
    ssize_t got = 0;
    while (used + 1 < size && (got = read(fd, text + used, size - 1 - used)) > 0)
        used += (size_t)got;
    text[used] = '\0';
    return got < 0 ? -1 : (ssize_t)used;
}

ssize_t smallfile_read(const char *path, char *text, size_t size)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    const ssize_t length = smallfile_read_fd(fd, text, size);
    close(fd);
    return length;
}

/* NFS reports a full disk only at close(). */
static int write_and_close(int fd, const char *data, size_t size)
{
    for (ssize_t written; size > 0 && (written = write(fd, data, size)) > 0;) {
        data += written;
        size -= (size_t)written;
    }
    return close(fd) == 0 && size == 0 ? 0 : -1;
}

/* If the reply to a link() is lost, NFS sends it again and reports that the name exists. */
static int link_surely(const char *draft, const char *path)
{
    if (link(draft, path) == 0)
        return 0;
    const int number = errno;
    struct stat status;
    const int fd = open(draft, O_RDONLY | O_CLOEXEC); /* refreshes the cached attributes */
    const bool linked = fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink == 2;
    if (fd >= 0)
        close(fd);
    errno = number;
    return linked ? 0 : -1;
}

int smallfile_publish(const char *path, const void *data, size_t size, bool replace)
{
    char draft[PATH_MAX];
    if (check_length(snprintf(draft, sizeof draft, "%s~XXXXXX", path)) != 0)
        return -1;
    const int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -1;
    int result = write_and_close(fd, data, size);
    if (result == 0)
        result = replace ? rename(draft, path) : link_surely(draft, path);
    const int number = errno;
    unlink(draft);
    errno = number;
    return result;
}
