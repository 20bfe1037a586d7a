#include "broker/store/database.h"

#include "broker/store/format.h"
#include "common/error.h"

#include <assert.h>
#include <errno.h>

#define HEAVY_BYTES (4 * MIB)
#define STATEMENT_LOAD_BYTES 128
#define CHECKPOINT_BYTES (16 * MIB)

static void check_claim(struct database *db)
{
    if (!claim_held(db->folder.claim))
        error_set(&db->error, INSPAN_EBUSY, "the store in %s has been taken over or removed",
                  db->folder.path);
}

/* Under a new owner the files change, which looks like damage. */
void database_damaged(struct database *db, const char *why)
{
    if (database_failed(db))
        return;
    folder_damaged(&db->folder, why, &db->error);
    check_claim(db);
}

static void explain(struct database *db, int status)
{
    const int primary = status & 0xff;
    const char *action = status == SQLITE_IOERR_READ ? "read" : "write";
    if (status == SQLITE_IOERR_DATA)
        database_damaged(db, "a page is missing or fails its checksum");
    else if (primary == SQLITE_CORRUPT || primary == SQLITE_NOTADB ||
             status == SQLITE_IOERR_SHORT_READ)
        database_damaged(db, sqlite3_errstr(status));
    else if (db->vfs.system_error && (primary == SQLITE_IOERR || primary == SQLITE_CANTOPEN))
        folder_failed(&db->folder, action, db->vfs.system_error, &db->error);
    else if (primary == SQLITE_FULL)
        folder_failed(&db->folder, action, ENOSPC, &db->error);
    else
        error_set(&db->error, INSPAN_ESYSTEM, "cannot use the store in %s: %s", db->folder.path,
                  sqlite3_errmsg(db->sqlite));
}

void database_check(struct database *db, int status)
{
    if (status == SQLITE_OK || database_failed(db))
        return;
    explain(db, status);
    check_claim(db);
    db->vfs.system_error = 0;
}

void database_execute(struct database *db, const char *sql)
{
    if (!database_failed(db))
        database_check(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct database *db, const char *sql)
{
    size_t i = 0;
    while (db->statements[i].sql && db->statements[i].sql != sql)
        i++;
    assert(i + 1 < COUNT_OF(db->statements));
    sqlite3_stmt **prepared = &db->statements[i].prepared;
    db->statements[i].sql = sql;
    if (!*prepared)
        database_check(db, sqlite3_prepare_v2(db->sqlite, sql, -1, prepared, NULL));
    return *prepared;
}

sqlite3_stmt *database_query(struct database *db, const char *sql, const int64_t *numbers,
                             size_t count)
{
    sqlite3_stmt *query = database_failed(db) ? NULL : prepare(db, sql);
    for (size_t i = 0; query && i < count; i++)
        database_check(db, sqlite3_bind_int64(query, (int)i + 1, numbers[i]));
    db->load += STATEMENT_LOAD_BYTES;
    return query;
}

bool database_next(struct database *db, sqlite3_stmt *query)
{
    const int status = database_failed(db) ? SQLITE_DONE : sqlite3_step(query);
    if (status == SQLITE_ROW)
        return true;
    if (status != SQLITE_DONE)
        database_check(db, status);
    sqlite3_reset(query);
    return false;
}

int64_t database_number(struct database *db, sqlite3_stmt *query)
{
    const int64_t number = database_next(db, query) ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return number;
}

void database_run(struct database *db, sqlite3_stmt *query)
{
    while (database_next(db, query))
        continue;
}

void database_run_with(struct database *db, sqlite3_stmt *query, const void *bytes, size_t size)
{
    if (database_failed(db))
        return;
    const int last = sqlite3_bind_parameter_count(query);
    database_check(db, sqlite3_bind_blob64(query, last, size ? bytes : "", size, SQLITE_STATIC));
    database_run(db, query);
    db->load += size;
}

const void *database_bytes(struct database *db, sqlite3_stmt *query, int column, size_t *size)
{
    const void *bytes = sqlite3_column_blob(query, column);
    *size = bytes ? (size_t)sqlite3_column_bytes(query, column) : 0;
    if (!bytes && sqlite3_errcode(db->sqlite) == SQLITE_NOMEM)
        database_check(db, SQLITE_NOMEM);
    db->load += *size;
    return bytes ? bytes : "";
}

void database_checkpoint(struct database *db, bool shrink)
{
    assert(!db->writing || database_failed(db));
    if (!database_failed(db))
        check_claim(db);
    if (database_failed(db))
        return;
    const int mode = shrink ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_PASSIVE;
    database_check(db, sqlite3_wal_checkpoint_v2(db->sqlite, NULL, mode, NULL, NULL));
    if (!database_failed(db))
        db->log_bytes = 0;
}

/* The checkpoint comes before a transaction, not after: then no callback waits for it, and a
 * database that cannot grow stops the log from growing. */
void database_begin(struct database *db)
{
    if (db->writing)
        return;
    if (db->log_bytes >= CHECKPOINT_BYTES) {
        database_checkpoint(db, false);
        folder_release_cache(&db->folder);
    }
    database_run(db, PLAIN_QUERY(db, "BEGIN"));
    db->writing = true;
    if (db->tidy)
        return;
    db->next_part = database_number(db, PLAIN_QUERY(db, "SELECT next_part FROM state"));
    database_run(db, QUERY(db, "DELETE FROM parts WHERE id >= ?1", db->next_part));
    db->tidy = true;
}

static int spilled_pages(struct database *db, bool reset)
{
    int pages = 0, unused;
    sqlite3_db_status(db->sqlite, SQLITE_DBSTATUS_CACHE_SPILL, &pages, &unused, reset);
    return pages;
}

/* Scattered changes fill the cache with few bytes. */
bool database_heavy(struct database *db)
{
    return db->load >= HEAVY_BYTES || (db->writing && spilled_pages(db, false) > 0);
}

/* The claim is checked afterwards too: whoever takes over later than that sees this commit. */
void database_commit(struct database *db)
{
    if (db->writing && !database_failed(db)) {
        check_claim(db);
        database_run(db, QUERY(db, "UPDATE state SET commits = ?1, next_part = ?2",
                               (int64_t)db->commits + 1, db->next_part));
        database_run(db, PLAIN_QUERY(db, "COMMIT"));
        check_claim(db);
        if (database_failed(db))
            return;
        folder_write_mark(&db->folder, ++db->commits);
        spilled_pages(db, true);
        db->writing = false;
    }
    db->load = 0;
}

void database_flush(struct database *db)
{
    if (database_failed(db) || !database_heavy(db))
        return;
    database_commit(db);
    database_begin(db);
}

inspan_error database_rollback(struct database *db)
{
    for (size_t i = 0; db->statements[i].sql; i++)
        sqlite3_reset(db->statements[i].prepared);
    if (db->sqlite && !sqlite3_get_autocommit(db->sqlite))
        sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
    vfs_discard(&db->vfs);
    const inspan_error error = db->error;
    db->error.code = 0;
    db->writing = db->tidy = false;
    db->load = 0;
    return error;
}
