/* SQLite's "unix-none" file layer, which takes no locks, with what a store needs on top:
 *
 * - A checksum on each page of the database, so that damage cannot hide rows unnoticed.
 * - A fence: an owner that was frozen and has lost its claim stops writing when it wakes.
 * - Another name for the write-ahead log. As there are no locks, any SQLite program that opened the
 *   database would otherwise replay and delete the log under its owner. */
#pragma once

#include "common/claim.h"

#include <sqlite3.h>
#include <stdint.h>

struct vfs {
    sqlite3_vfs layer; /* open databases with its `zName` */
    sqlite3_vfs *base;
    const sqlite3_io_methods *base_methods;
    sqlite3_io_methods page_methods, log_methods;
    const struct claim *claim;
    uint64_t claim_checked_ns;
    int system_error; /* the errno of the last failure */
    char name[32];
    char log_path[128];
};

/* Serves one database at a time, whose path must be short. Returns an SQLite code. */
int vfs_init(struct vfs *vfs, const struct claim *claim);

/* Accepts a zeroed one. */
void vfs_fini(struct vfs *vfs);
