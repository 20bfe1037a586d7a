/* A store's database: opening it, statements and transactions. For the store's thread only.
 *
 * The first failure stays in `error`, and until database_rollback every later call does nothing
 * and finds no rows. So a series of calls is checked once, at its end. */
#pragma once

#include "broker/store/folder.h"
#include "broker/store/vfs.h"

#define DATABASE_MOST_STATEMENTS 40

struct database {
    sqlite3 *sqlite;
    inspan_error error;
    struct folder folder;
    struct vfs vfs;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[DATABASE_MOST_STATEMENTS];

    bool writing;         /* a transaction is open */
    bool tidy;            /* no parts are left of a row that was never finished */
    uint64_t load;        /* about how many bytes this transaction has moved */
    uint64_t log_bytes;   /* since the last checkpoint */
    uint64_t commits;     /* since the store was made */
    int64_t next_part;    /* parts from here on belong to no row yet */
    int64_t last_old_job; /* jobs past this id were made since opening */
    uint8_t *scratch;     /* room for one part */
};

/* Claims, makes, checks and migrates. Close it also if this fails. `options` must outlive it. */
void database_open(struct database *db, const struct store_options *options);

enum closing {
    CLOSING_UNTOUCHED,
    CLOSING_COMPACT, /* leave one file, if there is room for it */
    CLOSING_REMOVE,
};

void database_close(struct database *db, enum closing closing);

static inline bool database_failed(const struct database *db)
{
    return db->error.code != 0;
}

void database_damaged(struct database *db, const char *why);

/* Gives the statement for a string literal, with the numbers bound to ?1, ?2 and so on. */
#define QUERY(db, sql, ...)                                                                        \
    database_query(db, "" sql, (const int64_t[]){__VA_ARGS__},                                     \
                   sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#define PLAIN_QUERY(db, sql) database_query(db, "" sql, NULL, 0)
sqlite3_stmt *database_query(struct database *db, const char *sql, const int64_t *numbers,
                             size_t count);

/* Whether there is another row. To stop before the last one, call sqlite3_reset. */
bool database_next(struct database *db, sqlite3_stmt *query);

/* The first column of the first row, or 0. */
int64_t database_number(struct database *db, sqlite3_stmt *query);

void database_run(struct database *db, sqlite3_stmt *query);

/* The same, with bytes as the last parameter. */
void database_run_with(struct database *db, sqlite3_stmt *query, const void *bytes, size_t size);

/* The bytes in a column, which count towards the load; never NULL. */
const void *database_bytes(struct database *db, sqlite3_stmt *query, int column, size_t *size);

/* Opens a transaction, unless one is open. */
void database_begin(struct database *db);

/* Whether it is time to commit, so that memory and the log stay bounded. */
bool database_heavy(struct database *db);

/* Makes the open transaction durable, if there is one. */
void database_commit(struct database *db);

/* Commits and begins again if the transaction is heavy. */
void database_flush(struct database *db);

/* Drops the open transaction, and clears and returns the failure. */
inspan_error database_rollback(struct database *db);

/* Moves the log into the database, between transactions. `shrink` also gives its space back. */
void database_checkpoint(struct database *db, bool shrink);

/* For opening.c: runs a script; records an SQLite status. */
void database_execute(struct database *db, const char *sql);
void database_check(struct database *db, int status);
