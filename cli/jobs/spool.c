#include "cli/jobs/spool.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MEMORY_BYTES (8 * MIB)

/* A piece of this size has blocks of its own, which are given back with it. Those of smaller ones
 * are given back when the file has no piece left. */
#define LARGE_BYTES (16 * KIB)
#define BLOCK_BYTES (4 * KIB)

int temporary_file(const char *prefix, char **path)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) /* /tmp is often memory */
        folder = access("/var/tmp", W_OK | X_OK) == 0 ? "/var/tmp" : "/tmp";
    *path = must_format("%s/%s-XXXXXX", folder, prefix);
    return mkostemp(*path, O_CLOEXEC);
}

static int open_file(struct spool *spool, inspan_error *error)
{
    char *path;
    const int fd = temporary_file("inspan-output", &path);
    if (fd < 0)
        error_system(error, "cannot make %s, for output that awaits its turn", path);
    else
        unlink(path);
    free(path);
    spool->fd = MAX(fd, 0);
    return fd < 0 ? INSPAN_ESYSTEM : 0;
}

static uint64_t aligned(uint64_t offset, size_t size)
{
    return size < LARGE_BYTES ? offset : roundup(offset, BLOCK_BYTES);
}

static int put_in_file(struct spool *spool, struct bytes bytes, struct piece *piece,
                       inspan_error *error)
{
    if (!spool->fd && open_file(spool, error))
        return INSPAN_ESYSTEM;
    const uint64_t offset = aligned(spool->end, bytes.size);
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t written = pwrite(spool->fd, (const char *)bytes.data + done,
                                       bytes.size - done, (off_t)(offset + done));
        if (written < 0)
            return error_set(error, INSPAN_ESYSTEM,
                             "cannot keep output that awaits its turn in a temporary file: %s; "
                             "set TMPDIR to a larger disk, or use --output",
                             strerror(errno));
        done += (size_t)written;
    }
    *piece = (struct piece){NULL, offset, bytes.size};
    spool->end = aligned(offset + bytes.size, bytes.size);
    spool->filed_count++;
    return 0;
}

int spool_put(struct spool *spool, struct bytes bytes, struct piece *piece, inspan_error *error)
{
    *piece = (struct piece){0};
    if (bytes.size == 0)
        return 0;
    if (spool->memory_bytes + bytes.size > MEMORY_BYTES)
        return put_in_file(spool, bytes, piece, error);
    *piece =
        (struct piece){memcpy(must(malloc(bytes.size)), bytes.data, bytes.size), 0, bytes.size};
    spool->memory_bytes += bytes.size;
    return 0;
}

int spool_get(const struct spool *spool, const struct piece *piece, struct string *out,
              inspan_error *error)
{
    string_clear(out);
    if (piece->memory)
        string_add(out, piece->memory, piece->size);
    while (out->size < piece->size) {
        char block[64 * KIB];
        errno = EIO;
        const ssize_t got = pread(spool->fd, block, MIN(sizeof block, piece->size - out->size),
                                  (off_t)(piece->offset + out->size));
        if (got <= 0)
            return error_system(error, "cannot read output back from a temporary file");
        string_add(out, block, (size_t)got);
    }
    return 0;
}

static void drop_from_file(struct spool *spool, const struct piece *piece)
{
    if (--spool->filed_count == 0 && ftruncate(spool->fd, 0) == 0)
        spool->end = 0;
    else if (piece->size >= LARGE_BYTES)
        fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)piece->offset,
                  (off_t)roundup(piece->size, BLOCK_BYTES));
}

void spool_drop(struct spool *spool, struct piece *piece)
{
    if (piece->memory)
        spool->memory_bytes -= piece->size;
    else if (piece->size)
        drop_from_file(spool, piece);
    free(piece->memory);
    *piece = (struct piece){0};
}

void spool_fini(struct spool *spool)
{
    if (spool->fd)
        close(spool->fd);
    *spool = (struct spool){0};
}
