/* A store's directory: its claim, and what happens to its files outside SQLite. */
#pragma once

#include "broker/store/store.h"
#include "common/claim.h"

#define FOLDER_PATH_BYTES 64

struct folder {
    const char *path;
    int fd, mark_fd;
    bool made;
    off_t released_bytes;
    struct claim *claim;
};

/* Close it also if this fails. `options` must outlive it. */
int folder_open(struct folder *folder, const struct store_options *options, inspan_error *error);

/* Also removes the directory, if that is empty and was claimed or made. */
void folder_close(struct folder *folder);

/* Names a file in few bytes, however deep the directory lies. */
void folder_path(const struct folder *folder, const char *name, char path[FOLDER_PATH_BYTES]);

/* Sees that the database is there, whole, and of a format that this program knows, before SQLite
 * may touch it. */
int folder_check(const struct folder *folder, inspan_error *error);

/* Removes what an earlier store has left, and makes an empty draft. */
int folder_start_draft(const struct folder *folder, inspan_error *error);

/* Makes the draft the database. So a database is whole from the start, and an empty one damaged. */
int folder_publish_draft(const struct folder *folder, inspan_error *error);

/* Tells the kernel that the database will not be read soon, but for its end. Otherwise a stream
 * that is written once would push all else out of memory, and be slowed by ever fresh pages. */
void folder_release_cache(struct folder *folder);

/* A crashed owner may have written commits that it did not live to make durable. */
int folder_sync_log(const struct folder *folder, inspan_error *error);

/* The mark counts the commits that are known to be durable. SQLite takes a damaged log for one that
 * ends early, and only the mark tells the difference. It reads as 0 if it is missing or torn. */
uint64_t folder_read_mark(const struct folder *folder);
void folder_write_mark(struct folder *folder, uint64_t commits);

/* Removes the log if it is empty, and the mark if the database is known to be `complete`. */
void folder_tidy(const struct folder *folder, bool complete);

void folder_remove_files(const struct folder *folder);

/* Each of these sets `error` and returns its code. */
int folder_damaged(const struct folder *folder, const char *why, inspan_error *error);
int folder_too_new(const struct folder *folder, int64_t version, inspan_error *error);
int folder_failed(const struct folder *folder, const char *action, int number, inspan_error *error);

/* Replaces each file with a copy, so that what a displaced owner still writes goes to files that
 * nobody reads. */
int folder_renew_files(const struct folder *folder, inspan_error *error);
