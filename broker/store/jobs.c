#include "broker/store/jobs.h"

#include "broker/store/format.h"
#include "broker/store/payload.h"
#include "broker/store/rows.h"

#define VACUUM_PAGES 64
#define MOST_FREE_PAGES 4096
#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

static uint64_t checksum_of(uint64_t key, const void *record, size_t size)
{
    return format_checksum(format_checksum_number(0, key), record, size);
}

int64_t jobs_find(struct database *db, uint64_t key)
{
    return database_number(
        db, QUERY(db, "SELECT id FROM jobs WHERE key = ?1 AND (id > ?2 OR record IS NOT NULL)",
                  (int64_t)key, db->last_old_job));
}

void jobs_forget(struct database *db, uint64_t key)
{
    database_run(
        db, QUERY(db, "UPDATE jobs SET key = NULL, record = NULL WHERE key = ?1", (int64_t)key));
}

int64_t jobs_ensure(struct database *db, uint64_t key)
{
    const int64_t id = jobs_find(db, key);
    if (id)
        return id;
    jobs_forget(db, key); /* one that an earlier owner left without a record */
    database_run(db, QUERY(db, "INSERT INTO jobs(key) VALUES(?1)", (int64_t)key));
    return jobs_find(db, key);
}

void jobs_put(struct database *db, uint64_t key, const struct slice *record)
{
    const int64_t id = jobs_ensure(db, key);
    const uint64_t checksum = checksum_of(key, record->data, record->size);
    sqlite3_stmt *update = QUERY(db, "UPDATE jobs SET checksum = ?2, record = ?3 WHERE id = ?1", id,
                                 (int64_t)checksum);
    database_run_with(db, update, record->data, record->size);
}

void jobs_list(struct database *db, struct answer *jobs)
{
    sqlite3_stmt *query = PLAIN_QUERY(
        db, "SELECT key, checksum, record FROM jobs WHERE record IS NOT NULL ORDER BY key");
    while (database_next(db, query)) {
        size_t size;
        const void *record = database_bytes(db, query, 2, &size);
        struct stored_job *job = answer_add(jobs, sizeof *job);
        job->key = (uint64_t)sqlite3_column_int64(query, 0);
        job->record = size ? slice_copy(record, size) : (struct slice){0};
        if (size)
            must(job->record.blob);
        if (checksum_of(job->key, record, size) != (uint64_t)sqlite3_column_int64(query, 1))
            database_damaged(db, "a job's record fails its checksum");
    }
}

bool jobs_exist(struct database *db)
{
    return database_number(db, PLAIN_QUERY(db, "SELECT 1 FROM jobs WHERE record IS NOT NULL"));
}

static int64_t find_forgotten(struct database *db)
{
    return database_number(
        db, QUERY(db, "SELECT id FROM jobs WHERE record IS NULL AND (key IS NULL OR id <= ?1)",
                  db->last_old_job));
}

bool jobs_left_over(struct database *db)
{
    return find_forgotten(db) != 0;
}

/* Moves pages from the end of the file into free ones. False if no more than `spare` are free. */
static bool vacuum_some(struct database *db, int64_t spare)
{
    if (database_number(db, PLAIN_QUERY(db, "PRAGMA freelist_count")) <= spare)
        return false;
    database_run(db, PLAIN_QUERY(db, "PRAGMA incremental_vacuum(" TEXT_OF(VACUUM_PAGES) ")"));
    db->load += VACUUM_PAGES * FORMAT_PAGE_BYTES;
    return true;
}

/* SQLite searches all free pages for each one that it cuts off, so they are kept few; and as the
 * newest parts go first, they are mostly at the end, and nothing need be moved. */
static bool sweep_job(struct database *db, int64_t id)
{
    return rows_drop_some(db, id) || vacuum_some(db, MOST_FREE_PAGES) || payload_collect(db, id) ||
           vacuum_some(db, 0);
}

/* A job's entry goes last, so that a sweep that was cut short is taken up again. */
bool jobs_sweep(struct database *db)
{
    while (!database_failed(db) && !database_heavy(db)) {
        const int64_t id = find_forgotten(db);
        if (!id)
            return true;
        if (!sweep_job(db, id))
            database_run(db, QUERY(db, "DELETE FROM jobs WHERE id = ?1", id));
    }
    return false;
}
