#include "worker/command/den.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"
#include "worker/command/folders.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define NOTE "output"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define PREFIX_BYTES 32
#define MOST_RACES 100

/* Other hosts may share the folder and not the locks. The name is short, since programs put
 * sockets in their TMPDIR, whose paths must fit in 108 bytes. */
static void name_prefix(char prefix[PREFIX_BYTES])
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    uint32_t hash = 2166136261; /* FNV-1a */
    for (const char *at = host; *at; at++)
        hash = (hash ^ (uint8_t)*at) * 16777619;
    snprintf(prefix, PREFIX_BYTES, "inspan-%08x.", hash);
}

static void clear(const char *path, int fd)
{
    char noted[PATH_MAX] = "";
    if (readlinkat(fd, NOTE, noted, sizeof noted - 1) > 0)
        unlink(noted);
    folders_remove(path);
}

static void clear_abandoned(const char *parent, const char *prefix)
{
    DIR *listing = opendir(parent);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
            continue;
        char *path = must_format("%s/%s", parent, entry->d_name);
        const int fd = open(path, FOLDER_FLAGS);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
            (status.st_mode & ACCESSPERMS) == S_IRWXU && flock(fd, LOCK_EX | LOCK_NB) == 0)
            clear(path, fd);
        if (fd >= 0)
            close(fd);
        free(path);
    }
    if (listing)
        closedir(listing);
}

/* Its time is set back, so that any change shows, however coarse the file system's clock. */
static bool make_temporary(struct den *den)
{
    if (mkdir(den->temporary, S_IRWXU) != 0 || lstat(den->temporary, &den->empty) != 0)
        return false;
    den->empty.st_mtim.tv_sec -= 10;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, den->empty.st_mtim};
    if (utimensat(AT_FDCWD, den->temporary, times, 0) != 0)
        den->empty.st_mode = 0;
    return true;
}

/* Until it is locked, another executor may take it for abandoned: then errno is ENOENT. Where the
 * file system has no locks, none is ever taken for that. */
static bool make_in(struct den *den, const char *parent, const char *prefix)
{
    den->path = must_format("%s/%sXXXXXX", parent, prefix);
    den->fd = mkdtemp(den->path) ? open(den->path, FOLDER_FLAGS) : -1;
    den->temporary = must_format("%s/tmp", den->path);
    if (den->fd >= 0)
        flock(den->fd, LOCK_EX);
    if (den->fd >= 0 && make_temporary(den))
        return true;
    const int failure = errno;
    den_close(den);
    errno = failure;
    return false;
}

int den_open(struct den *den, inspan_error *error)
{
    const char *const parents[] = {getenv("TMPDIR"), P_tmpdir, "/var/tmp", "/dev/shm"};
    char prefix[PREFIX_BYTES];
    name_prefix(prefix);
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        if (!parents[i] || *parents[i] != '/' || access(parents[i], W_OK | X_OK) != 0)
            continue;
        clear_abandoned(parents[i], prefix);
        for (int races = 0; races == 0 || (errno == ENOENT && races < MOST_RACES); races++)
            if (make_in(den, parents[i], prefix))
                return 0;
    }
    return error_system(error, "cannot make a temporary directory for commands in $TMPDIR or %s",
                        P_tmpdir);
}

void den_close(struct den *den)
{
    if (den->path && den->fd >= 0) {
        clear(den->path, den->fd);
        close(den->fd);
    }
    free(den->path);
    free(den->temporary);
    *den = (struct den){0};
}

static bool is_untouched(const struct den *den)
{
    struct stat now;
    return lstat(den->temporary, &now) == 0 && now.st_ino == den->empty.st_ino &&
           now.st_mode == den->empty.st_mode && now.st_mtim.tv_sec == den->empty.st_mtim.tv_sec;
}

int den_renew(struct den *den, inspan_error *error)
{
    if (den->path && is_untouched(den))
        return 0;
    if (den->path) {
        folders_remove(den->temporary);
        if (make_temporary(den))
            return 0;
    }
    den_close(den);
    return den_open(den, error);
}

void den_note(const struct den *den, const char *path)
{
    if (!den->path)
        return;
    if (!path || symlinkat(path, den->fd, NOTE) != 0)
        unlinkat(den->fd, NOTE, 0);
}
