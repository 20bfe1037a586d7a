#include "broker/store/vfs.h"

#include "broker/store/format.h"
#include "common/alloc.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HELD_BYTES ((int)(128 * KIB) - 4096) /* the base takes less than 128 KiB at once */
#define SQLITE_LOG_SUFFIX "-wal"
#define PAGE_BODY_BYTES (FORMAT_PAGE_BYTES - FORMAT_PAGE_CHECKSUM_BYTES)

/* The base's own files are used, with other tables of methods; so the table tells the owner. */
static struct vfs *owner_of(const sqlite3_file *file)
{
    return CONTAINER_OF(file->pMethods, struct methods, table)->vfs;
}

static int noting_errno(struct vfs *vfs, int status)
{
    if (status != SQLITE_OK)
        vfs->system_error = errno;
    return status;
}

static bool is_fenced(struct vfs *vfs)
{
    const uint64_t now_ns = clock_now_ns();
    if (now_ns - vfs->claim_checked_ns < VFS_FENCE_NS)
        return false;
    if (!claim_held(vfs->claim))
        return true;
    vfs->claim_checked_ns = now_ns;
    return false;
}

void vfs_discard(struct vfs *vfs)
{
    vfs->held = (struct held){.bytes = vfs->held.bytes};
}

static int write_held(struct vfs *vfs, sqlite3_file *file)
{
    struct held *held = &vfs->held;
    if (!file || held->file != file)
        return SQLITE_OK;
    const int status = is_fenced(vfs)
                           ? SQLITE_IOERR_LOCK
                           : vfs->base_methods->xWrite(file, held->bytes, held->size, held->offset);
    *held = (struct held){.bytes = held->bytes, .status = status ? status : held->status};
    return noting_errno(vfs, status);
}

static int on_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    struct vfs *vfs = owner_of(file);
    assert(size <= HELD_BYTES);
    if (file != vfs->held.file || offset != vfs->held.offset + vfs->held.size ||
        size > HELD_BYTES - vfs->held.size) {
        const int status = write_held(vfs, vfs->held.file);
        if (status != SQLITE_OK)
            return status;
        vfs->held.file = file;
        vfs->held.offset = offset;
    }
    memcpy(vfs->held.bytes + vfs->held.size, bytes, size);
    vfs->held.size += size;
    return SQLITE_OK;
}

static int on_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    struct vfs *vfs = owner_of(file);
    const int status = write_held(vfs, file);
    return status ? status : noting_errno(vfs, vfs->base_methods->xRead(file, bytes, size, offset));
}

static int on_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    struct vfs *vfs = owner_of(file);
    const int status = is_fenced(vfs) ? SQLITE_IOERR_LOCK : write_held(vfs, file);
    return status ? status : noting_errno(vfs, vfs->base_methods->xTruncate(file, size));
}

static int on_sync(sqlite3_file *file, int flags)
{
    struct vfs *vfs = owner_of(file);
    const int status = vfs->held.status ? vfs->held.status : write_held(vfs, file);
    return status ? status : noting_errno(vfs, vfs->base_methods->xSync(file, flags));
}

static int on_size(sqlite3_file *file, sqlite3_int64 *size)
{
    struct vfs *vfs = owner_of(file);
    const int status = write_held(vfs, file);
    return status ? status : noting_errno(vfs, vfs->base_methods->xFileSize(file, size));
}

static int on_close(sqlite3_file *file)
{
    struct vfs *vfs = owner_of(file);
    vfs_discard(vfs);
    return vfs->base_methods->xClose(file);
}

static uint64_t page_checksum(const void *page, sqlite3_int64 offset)
{
    return htole64(format_checksum((uint64_t)offset, page, PAGE_BODY_BYTES));
}

static int on_page_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    const int status = on_read(file, bytes, size, offset);
    if (size != FORMAT_PAGE_BYTES || (status != SQLITE_OK && status != SQLITE_IOERR_SHORT_READ))
        return status;
    const uint64_t checksum = page_checksum(bytes, offset);
    const bool intact = memcmp((char *)bytes + PAGE_BODY_BYTES, &checksum, sizeof checksum) == 0;
    return status == SQLITE_OK && intact ? SQLITE_OK : SQLITE_IOERR_DATA;
}

/* The end of a page is reserved for us. Pages in the log have SQLite's own checksums. */
static int on_page_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    struct vfs *vfs = owner_of(file);
    const int status = on_write(file, bytes, size, offset);
    if (status == SQLITE_OK && size == FORMAT_PAGE_BYTES) {
        const uint64_t checksum = page_checksum(bytes, offset);
        memcpy(vfs->held.bytes + vfs->held.size - sizeof checksum, &checksum, sizeof checksum);
    }
    return status;
}

static void take_methods(struct vfs *vfs, const sqlite3_io_methods *base)
{
    struct methods methods = {*base, vfs};
    methods.table.xRead = on_read;
    methods.table.xWrite = on_write;
    methods.table.xTruncate = on_truncate;
    methods.table.xSync = on_sync;
    methods.table.xFileSize = on_size;
    methods.table.xClose = on_close;
    vfs->base_methods = base;
    vfs->page_methods = vfs->log_methods = methods;
    vfs->page_methods.table.xRead = on_page_read;
    vfs->page_methods.table.xWrite = on_page_write;
}

static const char *real_path(struct vfs *vfs, const char *path)
{
    const char *suffix = path ? strrchr(path, '-') : NULL;
    if (!suffix || strcmp(suffix, SQLITE_LOG_SUFFIX) != 0)
        return path;
    memset(vfs->log_path, 0, sizeof vfs->log_path); /* SQLite ends its names with several NULs */
    snprintf(vfs->log_path, sizeof vfs->log_path, "%.*s" LOG_SUFFIX, (int)(suffix - path), path);
    return vfs->log_path;
}

static int on_open(sqlite3_vfs *layer, const char *path, sqlite3_file *file, int flags,
                   int *out_flags)
{
    struct vfs *vfs = layer->pAppData;
    const int status = vfs->base->xOpen(vfs->base, real_path(vfs, path), file, flags, out_flags);
    if (status != SQLITE_OK)
        return noting_errno(vfs, status);
    take_methods(vfs, file->pMethods);
    file->pMethods =
        flags & SQLITE_OPEN_MAIN_DB ? &vfs->page_methods.table : &vfs->log_methods.table;
    return SQLITE_OK;
}

static int on_delete(sqlite3_vfs *layer, const char *path, int sync_directory)
{
    struct vfs *vfs = layer->pAppData;
    return vfs->base->xDelete(vfs->base, real_path(vfs, path), sync_directory);
}

static int on_access(sqlite3_vfs *layer, const char *path, int flags, int *found)
{
    struct vfs *vfs = layer->pAppData;
    return vfs->base->xAccess(vfs->base, real_path(vfs, path), flags, found);
}

/* The base would resolve links, and so lengthen the path past its own limit. */
static int on_full_path(sqlite3_vfs *layer, const char *path, int size, char *full)
{
    return snprintf(full, size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

int vfs_init(struct vfs *vfs, const struct claim *claim)
{
    *vfs = (struct vfs){.base = sqlite3_vfs_find("unix-none"), .claim = claim};
    if (!vfs->base)
        return SQLITE_CANTOPEN;
    snprintf(vfs->name, sizeof vfs->name, "inspan-%p", (void *)vfs);
    vfs->held.bytes = must(malloc(HELD_BYTES));
    vfs->layer = *vfs->base;
    vfs->layer.zName = vfs->name;
    vfs->layer.pAppData = vfs;
    vfs->layer.xOpen = on_open;
    vfs->layer.xDelete = on_delete;
    vfs->layer.xAccess = on_access;
    vfs->layer.xFullPathname = on_full_path;
    return sqlite3_vfs_register(&vfs->layer, false);
}

void vfs_fini(struct vfs *vfs)
{
    if (vfs->base)
        sqlite3_vfs_unregister(&vfs->layer);
    free(vfs->held.bytes);
}
