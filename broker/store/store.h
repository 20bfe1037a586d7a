/* A store: an SQLite file of kept jobs, worked by a thread of its own with group commit.
 *
 * Every call returns at once. Operations take effect, and call back on the loop's thread, in the
 * order of the calls; a write calls back only when it is durable, and a read sees all earlier
 * writes. Slices and batches that are passed in are referenced, not taken; those passed to a
 * callback are valid during it (take a reference to keep one). A callback may be NULL.
 *
 * Errors are INSPAN_EFULL (a write waited for room, and none came), INSPAN_EDAMAGED (a checksum or
 * SQLite says so; nothing more is ever written), INSPAN_EBUSY (somebody else owns it, or took it
 * over), INSPAN_ENOTFOUND or INSPAN_ESYSTEM. After a write has failed all later writes fail too, so
 * that what is stored is always a prefix of what was asked; reads still work, unless it is damaged
 * or was taken over. A store of a newer format gives INSPAN_EPROTOCOL, and is not touched.
 */
#pragma once

#include "common/spans.h"
#include "proto/batch.h"

#include <inspan/error.h>

#include <uv.h>

struct store;

/* A job has a column of rows for each kind. Rows of a kind never overlap. */
enum row_kind {
    ROW_PACKAGES,
    ROW_RESULTS,
    ROW_FAILURE, /* one item: an encoded failure */
    ROW_SHARED,  /* one item, at index 0 */
    ROW_SPEC,    /* one item: the encoded job; the one with the highest index counts */
    ROW_OUTPUT,  /* one item: a chunk of a package's output */
};

struct stored_job {
    uint64_t key;        /* chosen by the caller; not 0, and below 2^63 */
    struct slice record; /* opaque to the store */
};

struct store_options {
    const char *directory; /* holds the file and its claim */
    bool create;           /* make them if they are missing; otherwise INSPAN_ENOTFOUND */
    bool read_only;        /* change nothing that is stored */
    bool take_over;        /* the user says that the owner is gone */
    uint64_t full_wait_ms; /* how long a write waits for room */
};

typedef void (*store_done_cb)(void *user, const inspan_error *error);
typedef void (*store_jobs_cb)(void *user, const struct stored_job *jobs, size_t count,
                              const inspan_error *error);
typedef void (*store_rows_cb)(void *user, const struct batch *rows, size_t count,
                              const inspan_error *error);
typedef void (*store_spans_cb)(void *user, const struct span *spans, size_t count,
                               const inspan_error *error);

/* Claims and opens the store, migrates it if it is of an older format, and calls back with its jobs
 * in order of key. If that fails so does every other operation; close it all the same. */
struct store *store_open(uv_loop_t *loop, const struct store_options *options,
                         store_jobs_cb callback, void *user);

/* Finishes what was asked, releases the claim and frees the store. Writes no longer wait for room.
 * If it holds no job, its files are removed, and its directory if that leaves it empty. */
void store_close(struct store *store, store_done_cb callback, void *user);

/* Adds a job, or replaces its record. */
void store_put_job(struct store *store, uint64_t key, const struct slice *record,
                   store_done_cb callback, void *user);

/* Removes a job at once and for good, and gives its space back to the file system, in steps that
 * let other jobs' operations through; so this one callback may come out of order. */
void store_forget_job(struct store *store, uint64_t key, store_done_cb callback, void *user);

/* Replaces any items at the same indices. Rows may come before their job's record, but are dropped
 * when the store is next opened if that never came. */
void store_put(struct store *store, uint64_t key, enum row_kind kind, const struct batch *row,
               store_done_cb callback, void *user);

/* Gives the items that lie in `span`, cut to it and in index order, stopping after the row that
 * takes their weight past `bytes`. Each has passed its checksum. */
void store_get(struct store *store, uint64_t key, enum row_kind kind, struct span span,
               uint64_t bytes, store_rows_cb callback, void *user);

/* Removes the items that lie in `span`; rows that straddle its ends are cut. */
void store_erase(struct store *store, uint64_t key, enum row_kind kind, struct span span,
                 store_done_cb callback, void *user);

/* Gives the indices that a kind covers, merged and in order, without reading any item. */
void store_spans(struct store *store, uint64_t key, enum row_kind kind, store_spans_cb callback,
                 void *user);
