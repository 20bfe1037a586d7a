#include "broker/store/vfs.h"

#include "broker/store/format.h"
#include "common/clock.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define CLAIM_CHECK_NS (50 * MS_NS)
#define SQLITE_LOG_SUFFIX "-wal"
#define PAGE_BODY_BYTES (FORMAT_PAGE_BYTES - FORMAT_PAGE_CHECKSUM_BYTES)

/* The base's own files are used, with another table of methods; so the table tells the owner. */
static struct vfs *owner_of(const sqlite3_file *file, int is_log)
{
    return is_log ? CONTAINER_OF(file->pMethods, struct vfs, log_methods)
                  : CONTAINER_OF(file->pMethods, struct vfs, page_methods);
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
    if (now_ns - vfs->claim_checked_ns < CLAIM_CHECK_NS)
        return false;
    if (!claim_held(vfs->claim))
        return true;
    vfs->claim_checked_ns = now_ns;
    return false;
}

static int write_bytes(struct vfs *vfs, sqlite3_file *file, const void *bytes, int size,
                       sqlite3_int64 offset)
{
    if (is_fenced(vfs))
        return SQLITE_IOERR_LOCK;
    return noting_errno(vfs, vfs->base_methods->xWrite(file, bytes, size, offset));
}

static int truncate_to(struct vfs *vfs, sqlite3_file *file, sqlite3_int64 size)
{
    if (is_fenced(vfs))
        return SQLITE_IOERR_LOCK;
    return noting_errno(vfs, vfs->base_methods->xTruncate(file, size));
}

static int sync_file(struct vfs *vfs, sqlite3_file *file, int flags)
{
    return noting_errno(vfs, vfs->base_methods->xSync(file, flags));
}

static uint64_t page_checksum(const void *page, sqlite3_int64 offset)
{
    return htole64(format_checksum((uint64_t)offset, page, PAGE_BODY_BYTES));
}

static int on_page_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    struct vfs *vfs = owner_of(file, false);
    const int status = noting_errno(vfs, vfs->base_methods->xRead(file, bytes, size, offset));
    if (size != FORMAT_PAGE_BYTES || (status != SQLITE_OK && status != SQLITE_IOERR_SHORT_READ))
        return status;
    const uint64_t checksum = page_checksum(bytes, offset);
    const bool intact = memcmp((char *)bytes + PAGE_BODY_BYTES, &checksum, sizeof checksum) == 0;
    return status == SQLITE_OK && intact ? SQLITE_OK : SQLITE_IOERR_DATA;
}

/* The end of a page is reserved for us. Pages in the log have SQLite's own checksums. */
static int on_page_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    if (size == FORMAT_PAGE_BYTES) {
        const uint64_t checksum = page_checksum(bytes, offset);
        memcpy((char *)bytes + PAGE_BODY_BYTES, &checksum, sizeof checksum);
    }
    return write_bytes(owner_of(file, false), file, bytes, size, offset);
}

static int on_page_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return truncate_to(owner_of(file, false), file, size);
}

static int on_page_sync(sqlite3_file *file, int flags)
{
    return sync_file(owner_of(file, false), file, flags);
}

static int on_log_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    return write_bytes(owner_of(file, true), file, bytes, size, offset);
}

static int on_log_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return truncate_to(owner_of(file, true), file, size);
}

static int on_log_sync(sqlite3_file *file, int flags)
{
    return sync_file(owner_of(file, true), file, flags);
}

static void take_methods(struct vfs *vfs, const sqlite3_io_methods *base)
{
    vfs->base_methods = base;
    vfs->page_methods = vfs->log_methods = *base;
    vfs->page_methods.xRead = on_page_read;
    vfs->page_methods.xWrite = on_page_write;
    vfs->page_methods.xTruncate = on_page_truncate;
    vfs->page_methods.xSync = on_page_sync;
    vfs->log_methods.xWrite = on_log_write;
    vfs->log_methods.xTruncate = on_log_truncate;
    vfs->log_methods.xSync = on_log_sync;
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
    file->pMethods = flags & SQLITE_OPEN_MAIN_DB ? &vfs->page_methods : &vfs->log_methods;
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
    vfs->base = NULL;
}
