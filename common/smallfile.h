/* Small private files that readers see whole or not at all. Failures give -1 and set errno. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* "directory/name", unless that is too long. */
int smallfile_path(char path[PATH_MAX], const char *directory, const char *name);

/* Both read up to `size` - 1 bytes, add a NUL and return the length. */
ssize_t smallfile_read(const char *path, char *text, size_t size);
ssize_t smallfile_read_fd(int fd, char *text, size_t size);

/* Makes `path` with mode 0600. Without `replace` it fails with EEXIST if the name is taken: of
 * several writers one succeeds, also over NFS. */
int smallfile_publish(const char *path, const void *data, size_t size, bool replace);
