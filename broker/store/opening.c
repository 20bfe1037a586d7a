/* Making, opening, migrating and closing a database. Opening one of the current format writes
 * nothing, so it works on a disk that is all but full, and leaves a damaged one as it is. */
#include "broker/store/database.h"

#include "broker/store/format.h"
#include "common/alloc.h"
#include "common/error.h"

#include <stdio.h>
#include <stdlib.h>

/* Exclusive mode must come before the first read: then the log's index lies on the heap, and needs
 * neither locks nor shared memory. The cache holds a whole transaction. */
static const char settings[] = "PRAGMA locking_mode = EXCLUSIVE;"
                               "PRAGMA synchronous = FULL;"
                               "PRAGMA cache_size = -8192;"
                               "PRAGMA mmap_size = 0;"
                               "PRAGMA temp_store = MEMORY;"
                               "PRAGMA secure_delete = OFF;"
                               "PRAGMA cell_size_check = ON;";

static int on_commit(void *user, sqlite3 *sqlite, const char *schema, int log_pages)
{
    struct database *db = user;
    db->log_bytes = (uint64_t)log_pages * FORMAT_PAGE_BYTES;
    return SQLITE_OK;
}

static void connect_to(struct database *db, const char *name, bool read_only)
{
    if (database_failed(db))
        return;
    char path[FOLDER_PATH_BYTES];
    folder_path(&db->folder, name, path);
    const int flags =
        SQLITE_OPEN_NOMUTEX | (read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
    database_check(db, sqlite3_open_v2(path, &db->sqlite, flags, db->vfs.layer.zName));
    if (database_failed(db))
        return;
    sqlite3_extended_result_codes(db->sqlite, true);
    sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
    sqlite3_wal_hook(db->sqlite, on_commit, db); /* this also ends automatic checkpoints */
    database_execute(db, settings);
}

static void disconnect(struct database *db)
{
    for (size_t i = 0; db->statements[i].sql; i++)
        sqlite3_finalize(db->statements[i].prepared);
    memset(db->statements, 0, sizeof db->statements);
    sqlite3_close(db->sqlite);
    db->sqlite = NULL;
}

static void set_pragma(struct database *db, const char *name, int value)
{
    char sql[64];
    snprintf(sql, sizeof sql, "PRAGMA %s = %d", name, value);
    database_execute(db, sql);
}

static void migrate(struct database *db, int version)
{
    database_execute(db, "BEGIN");
    for (; version < format_version; version++)
        database_execute(db, format_migration(version));
    set_pragma(db, "user_version", format_version);
    set_pragma(db, "application_id", FORMAT_APPLICATION_ID);
    database_execute(db, "COMMIT");
}

static void make(struct database *db)
{
    folder_start_draft(&db->folder, &db->error);
    connect_to(db, FILE_DRAFT, false);
    database_execute(db, "PRAGMA journal_mode = OFF");
    set_pragma(db, "page_size", FORMAT_PAGE_BYTES);
    int reserved = FORMAT_PAGE_CHECKSUM_BYTES;
    if (!database_failed(db))
        sqlite3_file_control(db->sqlite, NULL, SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    database_execute(db, "PRAGMA auto_vacuum = INCREMENTAL");
    migrate(db, 0);
    database_execute(db, "PRAGMA journal_mode = WAL");
    disconnect(db);
    if (database_failed(db) || folder_publish_draft(&db->folder, &db->error) != 0)
        folder_remove_files(&db->folder);
}

/* The header has been checked, but the log may hold a later one. */
static void bring_up_to_date(struct database *db, bool read_only)
{
    const int64_t version = database_number(db, PLAIN_QUERY(db, "PRAGMA user_version"));
    if (database_failed(db) || version == format_version)
        return;
    if (version > format_version)
        folder_too_new(&db->folder, version, &db->error);
    else if (version < 1)
        database_damaged(db, "it has no format version");
    else if (read_only)
        error_set(&db->error, INSPAN_EPROTOCOL,
                  "the store in %s is of an older format; run its job again to migrate it",
                  db->folder.path);
    else
        migrate(db, (int)version);
}

static void load_state(struct database *db)
{
    db->commits = (uint64_t)database_number(db, PLAIN_QUERY(db, "SELECT commits FROM state"));
    if (db->commits < folder_read_mark(&db->folder))
        database_damaged(db, "it lacks changes that were acknowledged");
    db->last_old_job = database_number(db, PLAIN_QUERY(db, "SELECT max(id) FROM jobs"));
}

void database_open(struct database *db, const struct store_options *options)
{
    *db = (struct database){.scratch = must(malloc(FORMAT_PART_BYTES))};
    if (folder_open(&db->folder, options, &db->error) != 0)
        return;
    if (claim_displaced(db->folder.claim)) {
        uv_sleep(3 * VFS_FENCE_NS /
                 MS_NS); /* an owner that is in fact running needs time to notice */
        if (folder_renew_files(&db->folder, &db->error) != 0)
            return;
    }
    database_check(db, vfs_init(&db->vfs, db->folder.claim));
    if (!database_failed(db) && folder_check(&db->folder, &db->error) == INSPAN_ENOTFOUND &&
        options->create) {
        db->error.code = 0;
        make(db);
    }
    if (!database_failed(db) && !options->read_only)
        folder_sync_log(&db->folder, &db->error);
    connect_to(db, FILE_DATABASE, options->read_only);
    bring_up_to_date(db, options->read_only);
    load_state(db);
}

void database_close(struct database *db, enum closing closing)
{
    if (closing == CLOSING_COMPACT)
        database_checkpoint(db, true);
    disconnect(db);
    vfs_fini(&db->vfs);
    const bool owner = db->folder.claim && claim_held(db->folder.claim);
    if (owner && closing == CLOSING_REMOVE)
        folder_remove_files(&db->folder);
    else if (owner)
        folder_tidy(&db->folder, closing == CLOSING_COMPACT && !database_failed(db));
    folder_close(&db->folder);
    free(db->scratch);
}
