/* SQLite's "unix-none" file layer, which takes no locks, with what a store needs on top:
 *
 * - A checksum on each page of the database, so that damage cannot hide rows unnoticed.
 * - A fence: an owner that was frozen and has lost its claim stops writing when it wakes.
 * - Few large writes for SQLite's many small ones. They are held back until a sync at the latest,
 *   so databases must have syncing on.
 * - Another name for the write-ahead log. As there are no locks, any SQLite program that opened the
 *   database would otherwise replay and delete the log under its owner. */
#pragma once

#include "common/claim.h"
#include "common/clock.h"

#include <sqlite3.h>
#include <stdint.h>

/* How long an owner may go on writing without looking at its claim. */
#define VFS_FENCE_NS (10 * MS_NS)

struct methods {
    sqlite3_io_methods table;
    struct vfs *vfs;
};

/* Writes that follow one another, and have yet to be passed on. */
struct held {
    sqlite3_file *file;
    sqlite3_int64 offset;
    int size;
    uint8_t *bytes;
    int status; /* once some are lost, no sync succeeds */
};

struct vfs {
    sqlite3_vfs layer; /* open databases with its `zName` */
    sqlite3_vfs *base;
    const sqlite3_io_methods *base_methods;
    struct methods page_methods, log_methods;
    const struct claim *claim;
    uint64_t claim_checked_ns;
    struct held held;
    int system_error; /* the errno of the last failure */
    char name[32];
    char log_path[128];
};

/* Serves one database at a time, whose path must be short. Returns an SQLite code. */
int vfs_init(struct vfs *vfs, const struct claim *claim);

/* Drops the writes that are held back, after their transaction or checkpoint has failed. */
void vfs_discard(struct vfs *vfs);

/* Accepts a zeroed one. */
void vfs_fini(struct vfs *vfs);
