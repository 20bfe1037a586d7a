#include "broker/store/folder.h"

#include "broker/store/format.h"
#include "common/error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#define FILE_LOG FILE_DATABASE LOG_SUFFIX
#define CACHED_BYTES ((off_t)(64 * MIB))
#define FILE_MODE (S_IRUSR | S_IWUSR)

/* The start of an SQLite file. Numbers are big-endian. */
struct header {
    char magic[16];
    uint16_t page_bytes;
    uint8_t write_version, read_version, reserved_bytes, unread[39];
    uint32_t user_version, incremental_vacuum, application_id;
};

int folder_damaged(const struct folder *folder, const char *why, inspan_error *error)
{
    return error_set(error, INSPAN_EDAMAGED,
                     "the store in %s is damaged (%s) and is left as it is; restore it from a "
                     "copy, or remove it to start again",
                     folder->path, why);
}

int folder_too_new(const struct folder *folder, int64_t version, inspan_error *error)
{
    return error_set(error, INSPAN_EPROTOCOL,
                     "the store in %s is of format %" PRId64 ", but inspan " INSPAN_VERSION
                     " knows formats up to %d; use a newer inspan",
                     folder->path, version, format_version);
}

int folder_failed(const struct folder *folder, const char *action, int number, inspan_error *error)
{
    errno = number;
    error_system(error, "cannot %s the store in %s", action, folder->path);
    if (number == ENOSPC || number == EDQUOT || number == EFBIG)
        return error_set(error, INSPAN_EFULL, "%s; make room and run again", error->message);
    return error->code;
}

static int not_found(const struct folder *folder, inspan_error *error)
{
    return error_set(error, INSPAN_ENOTFOUND, "there is no store in %s", folder->path);
}

/* Some file systems cannot sync a directory, and a parent need not be readable. */
static void sync_directory(const struct folder *folder, const char *name)
{
    const int fd = openat(folder->fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    fsync(fd);
    close(fd);
}

/* Whoever can write a store can have its owner run commands. */
static int make_private(const struct folder *folder, inspan_error *error)
{
    struct stat status;
    if (fstat(folder->fd, &status) != 0)
        return folder_failed(folder, "open", errno, error);
    if (status.st_uid != geteuid())
        return error_set(error, INSPAN_ESYSTEM, "the store in %s belongs to another user",
                         folder->path);
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) && fchmod(folder->fd, S_IRWXU) != 0)
        return folder_failed(folder, "protect", errno, error);
    return 0;
}

int folder_open(struct folder *folder, const struct store_options *options, inspan_error *error)
{
    *folder = (struct folder){.path = options->directory, .fd = -1, .mark_fd = -1};
    folder->made = options->create && mkdir(folder->path, S_IRWXU) == 0;
    if (options->create && !folder->made && errno != EEXIST)
        return folder_failed(folder, "make", errno, error);
    folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const bool missing = folder->fd < 0 || faccessat(folder->fd, FILE_DATABASE, F_OK, 0) != 0;
    if (missing && !options->create && (errno == ENOENT || errno == ENOTDIR))
        return not_found(folder, error);
    if (folder->fd < 0)
        return folder_failed(folder, "open", errno, error);
    const int code = options->read_only ? 0 : make_private(folder, error);
    return code ? code
                : claim_take(folder->path, "store", options->take_over, &folder->claim, error);
}

void folder_close(struct folder *folder)
{
    if (folder->mark_fd >= 0)
        close(folder->mark_fd);
    if (folder->fd >= 0)
        close(folder->fd);
    const bool ours = folder->made || folder->claim;
    claim_release(folder->claim);
    if (ours)
        rmdir(folder->path);
}

void folder_path(const struct folder *folder, const char *name, char path[FOLDER_PATH_BYTES])
{
    snprintf(path, FOLDER_PATH_BYTES, "/proc/self/fd/%d/%s", folder->fd, name);
}

/* Returns how many bytes it has read, or -1. */
static ssize_t read_start(const struct folder *folder, const char *name, void *bytes, size_t size)
{
    const int fd = openat(folder->fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    const ssize_t got = read(fd, bytes, size);
    close(fd);
    return got;
}

static off_t size_of(const struct folder *folder, const char *name)
{
    struct stat status;
    return fstatat(folder->fd, name, &status, 0) == 0 ? status.st_size : 0;
}

int folder_check(const struct folder *folder, inspan_error *error)
{
    struct header header;
    const ssize_t got = read_start(folder, FILE_DATABASE, &header, sizeof header);
    if (got < 0)
        return errno == ENOENT ? not_found(folder, error)
                               : folder_failed(folder, "read", errno, error);
    if (got < (ssize_t)sizeof header)
        return folder_damaged(folder, "it has been emptied", error);
    if (memcmp(header.magic, "SQLite format 3", sizeof header.magic) != 0 ||
        be32toh(header.application_id) != FORMAT_APPLICATION_ID)
        return folder_damaged(folder, FILE_DATABASE " is not a database of inspan's", error);
    if (be32toh(header.user_version) > (uint32_t)format_version)
        return folder_too_new(folder, be32toh(header.user_version), error);
    if (be16toh(header.page_bytes) != FORMAT_PAGE_BYTES ||
        header.reserved_bytes != FORMAT_PAGE_CHECKSUM_BYTES)
        return folder_damaged(folder, "its header is wrong", error);
    /* While there is a log, the last page may be one that a checkpoint did not finish. */
    if (size_of(folder, FILE_DATABASE) % FORMAT_PAGE_BYTES && !size_of(folder, FILE_LOG))
        return folder_damaged(folder, "it has been cut short", error);
    return 0;
}

static int sync_file(const struct folder *folder, const char *name, int flags, inspan_error *error)
{
    const int fd = openat(folder->fd, name, O_WRONLY | O_CLOEXEC | flags, FILE_MODE);
    const int code = fd < 0 || fsync(fd) != 0 ? folder_failed(folder, "write", errno, error) : 0;
    if (fd >= 0)
        close(fd);
    return code;
}

static int renew_file(const struct folder *folder, const char *name, inspan_error *error)
{
    char from[FOLDER_PATH_BYTES], to[FOLDER_PATH_BYTES];
    folder_path(folder, name, from);
    folder_path(folder, FILE_DRAFT, to);
    uv_fs_t request;
    const int failure = uv_fs_copyfile(NULL, &request, from, to, UV_FS_COPYFILE_FICLONE, NULL);
    uv_fs_req_cleanup(&request);
    if (failure)
        return failure == UV_ENOENT ? 0 : folder_failed(folder, "copy", -failure, error);
    const int code = sync_file(folder, FILE_DRAFT, 0, error);
    if (code == 0 && renameat(folder->fd, FILE_DRAFT, folder->fd, name) != 0)
        return folder_failed(folder, "copy", errno, error);
    return code;
}

/* The mark goes first, so that it never claims more than the copies hold. */
int folder_renew_files(const struct folder *folder, inspan_error *error)
{
    static const char *const names[] = {FILE_MARK, FILE_LOG, FILE_DATABASE};
    int code = 0;
    for (size_t i = 0; i < COUNT_OF(names) && code == 0; i++)
        code = renew_file(folder, names[i], error);
    sync_directory(folder, ".");
    return code;
}

int folder_start_draft(const struct folder *folder, inspan_error *error)
{
    folder_remove_files(folder);
    return sync_file(folder, FILE_DRAFT, O_CREAT | O_EXCL, error);
}

int folder_publish_draft(const struct folder *folder, inspan_error *error)
{
    const int code = sync_file(folder, FILE_DRAFT, 0, error);
    if (code)
        return code;
    unlinkat(folder->fd, FILE_DRAFT LOG_SUFFIX, 0);
    if (renameat(folder->fd, FILE_DRAFT, folder->fd, FILE_DATABASE) != 0)
        return folder_failed(folder, "make", errno, error);
    sync_directory(folder, ".");
    sync_directory(folder, "..");
    return 0;
}

void folder_release_cache(struct folder *folder)
{
    const off_t start = folder->released_bytes;
    const off_t end = MAX(size_of(folder, FILE_DATABASE) - CACHED_BYTES, 0);
    folder->released_bytes = end;
    const int fd = end > start ? openat(folder->fd, FILE_DATABASE, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    posix_fadvise(fd, start, end - start, POSIX_FADV_DONTNEED);
    close(fd);
}

int folder_sync_log(const struct folder *folder, inspan_error *error)
{
    return size_of(folder, FILE_LOG) ? sync_file(folder, FILE_LOG, 0, error) : 0;
}

struct mark {
    uint64_t commits, checksum;
};

static struct mark mark_of(uint64_t commits)
{
    return (struct mark){htole64(commits), htole64(format_checksum_number(0, commits))};
}

uint64_t folder_read_mark(const struct folder *folder)
{
    struct mark mark;
    if (read_start(folder, FILE_MARK, &mark, sizeof mark) != sizeof mark)
        return 0;
    const uint64_t commits = le64toh(mark.commits);
    return mark_of(commits).checksum == mark.checksum ? commits : 0;
}

/* A mark that lags only proves less, so it is not synced, and a failure is passed over. */
void folder_write_mark(struct folder *folder, uint64_t commits)
{
    if (folder->mark_fd < 0)
        folder->mark_fd = openat(folder->fd, FILE_MARK, O_WRONLY | O_CREAT | O_CLOEXEC, FILE_MODE);
    const struct mark mark = mark_of(commits);
    if (folder->mark_fd >= 0 && pwrite(folder->mark_fd, &mark, sizeof mark, 0) < 0) {
        close(folder->mark_fd);
        folder->mark_fd = -1;
    }
}

void folder_tidy(const struct folder *folder, bool complete)
{
    struct stat log;
    if (fstatat(folder->fd, FILE_LOG, &log, 0) == 0 && log.st_size == 0)
        unlinkat(folder->fd, FILE_LOG, 0);
    if (complete)
        unlinkat(folder->fd, FILE_MARK, 0);
}

/* The database goes first: without its log it might hold jobs that have been forgotten. */
void folder_remove_files(const struct folder *folder)
{
    if (unlinkat(folder->fd, FILE_DATABASE, 0) == 0)
        sync_directory(folder, ".");
    else if (errno != ENOENT)
        return;
    unlinkat(folder->fd, FILE_LOG, 0);
    unlinkat(folder->fd, FILE_MARK, 0);
    unlinkat(folder->fd, FILE_DRAFT, 0);
    unlinkat(folder->fd, FILE_DRAFT LOG_SUFFIX, 0);
}
