/* Rows are ordered by their last index, so one search finds the first that reaches into a span. */
#include "broker/store/rows.h"

#include "broker/store/format.h"
#include "broker/store/payload.h"

#define ROWS_AT_ONCE 128
#define SIGN_BIT (UINT64_C(1) << 63)

#define IN_COLUMN " FROM batches WHERE job = ?1 AND kind = ?2"
#define IN_RANGE IN_COLUMN " AND last_index BETWEEN ?3 AND ?4"

/* The columns of `seek`. */
enum {
    LAST_INDEX,
    COUNT,
    DATA_SIZE,
    OFFSETS_SIZE,
    CHECKSUM,
    FIRST_PART,
    END_PART,
    BYTES,
};

/* SQLite's integers are signed. This keeps the order of all 2^64 indices. */
static int64_t stored(uint64_t index)
{
    return (int64_t)(index ^ SIGN_BIT);
}

static uint64_t unsigned_at(sqlite3_stmt *query, int position)
{
    return (uint64_t)sqlite3_column_int64(query, position);
}

static struct span span_at(struct database *db, sqlite3_stmt *query)
{
    const uint64_t end = (unsigned_at(query, LAST_INDEX) ^ SIGN_BIT) + 1;
    const uint64_t count = unsigned_at(query, COUNT);
    if (count == 0 || count > MIN(end, UINT32_MAX))
        database_damaged(db, "a row has an impossible range");
    return (struct span){end - count, end};
}

static uint64_t checksum_of_place(const struct column *column, const struct batch *row)
{
    const uint64_t place[] = {htole64(column->key), htole64(column->kind), htole64(row->first),
                              htole64(row->count)};
    return format_checksum(0, place, sizeof place);
}

/* The rows that hold `index` or come after it. */
static sqlite3_stmt *seek(struct database *db, const struct column *column, uint64_t index)
{
    return QUERY(db,
                 "SELECT last_index, count, data_size, offsets_size, checksum, first_part,"
                 " end_part, bytes" IN_COLUMN " AND last_index >= ?3 ORDER BY last_index",
                 column->job, column->kind, stored(index));
}

/* The items of the row at `query` that lie in `wanted`; there must be some. Empty on failure. */
static struct batch read_row(struct database *db, const struct column *column, sqlite3_stmt *query,
                             struct span wanted)
{
    const struct span span = span_at(db, query);
    struct payload payload = {
        .data_size = unsigned_at(query, DATA_SIZE),
        .offsets_size = unsigned_at(query, OFFSETS_SIZE),
        .checksum = unsigned_at(query, CHECKSUM),
        .first_part = sqlite3_column_int64(query, FIRST_PART),
        .end_part = sqlite3_column_int64(query, END_PART),
    };
    payload.inline_bytes = database_bytes(db, query, BYTES, &payload.inline_size);
    struct batch row = {.first = span.first, .count = (uint32_t)(span.end - span.first)};
    payload_read(db, &payload, checksum_of_place(column, &row), &row);
    if (database_failed(db))
        return (struct batch){0};
    const uint64_t first = MAX(span.first, wanted.first), end = MIN(span.end, wanted.end);
    const struct batch part = batch_part(&row, first, (uint32_t)(end - first));
    batch_release(&row);
    return part;
}

void rows_get(struct database *db, const struct column *column, struct span span, uint64_t bytes,
              struct answer *rows)
{
    if (span.first >= span.end)
        return;
    sqlite3_stmt *query = seek(db, column, span.first);
    uint64_t weight = 0;
    while (weight <= bytes && database_next(db, query) && span_at(db, query).first < span.end) {
        struct batch *row = answer_add(rows, sizeof *row);
        *row = read_row(db, column, query, span);
        weight += batch_weight(row);
        db->load += sizeof *row + sizeof(struct blob);
    }
    sqlite3_reset(query);
}

void rows_spans(struct database *db, const struct column *column, struct answer *spans)
{
    sqlite3_stmt *query = QUERY(db, "SELECT last_index, count" IN_COLUMN " ORDER BY last_index",
                                column->job, column->kind);
    for (struct span *last = NULL; database_next(db, query);) {
        const struct span span = span_at(db, query);
        if (last && last->end > span.first)
            database_damaged(db, "rows overlap");
        if (!last || last->end != span.first) {
            last = answer_add(spans, sizeof *last);
            last->first = span.first;
        }
        last->end = span.end;
    }
}

/* The whole of the first row that reaches into `span`; empty if there is none. */
static struct span first_row_in(struct database *db, const struct column *column, struct span span)
{
    sqlite3_stmt *query = seek(db, column, span.first);
    const struct span row = database_next(db, query) ? span_at(db, query) : (struct span){0};
    sqlite3_reset(query);
    return row.first < span.end ? row : (struct span){0};
}

/* The items in `span`, which lies within one row or is empty. */
static struct batch read_rest(struct database *db, const struct column *column, struct span span)
{
    struct answer rows = {0};
    rows_get(db, column, span, 0, &rows);
    const struct batch rest = rows.count ? *(struct batch *)rows.items : (struct batch){0};
    free(rows.items);
    return rest;
}

/* Takes the rows whose stored last index is in a range. */
static void drop(struct database *db, int64_t job, int64_t kind, int64_t from, int64_t to)
{
    database_run(db,
                 QUERY(db,
                       "INSERT OR ROLLBACK INTO garbage SELECT job, first_part, end_part" IN_RANGE
                       " AND first_part < end_part",
                       job, kind, from, to));
    database_run(db, QUERY(db, "DELETE" IN_RANGE, job, kind, from, to));
}

/* A row whose parts have been written. */
struct draft {
    uint64_t end;
    uint32_t count; /* 0 if there is none */
    struct payload payload;
    uint8_t room[FORMAT_INLINE_BYTES];
};

static void write_draft(struct database *db, const struct column *column, const struct batch *row,
                        int64_t *next_part, struct draft *draft)
{
    draft->end = batch_end(row);
    draft->count = row->count;
    if (row->count)
        draft->payload =
            payload_write(db, row, checksum_of_place(column, row), next_part, draft->room);
}

static void insert(struct database *db, const struct column *column, const struct draft *draft)
{
    if (!draft->count)
        return;
    const struct payload *payload = &draft->payload;
    sqlite3_stmt *query =
        QUERY(db, "INSERT OR ROLLBACK INTO batches VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
              column->job, column->kind, stored(draft->end - 1), draft->count,
              (int64_t)payload->data_size, (int64_t)payload->offsets_size,
              (int64_t)payload->checksum, payload->first_part, payload->end_part);
    database_run_with(db, query, payload->inline_bytes, payload->inline_size);
}

/* Drops the rows that reach into `span`, of which `head` is the first, but keeps their items that
 * lie outside it. Nothing is committed once the first row has changed. */
static void cut_out(struct database *db, const struct column *column, struct span span,
                    struct span head, int64_t *next_part)
{
    const struct span tail = first_row_in(db, column, (struct span){span.end - 1, span.end});
    const struct span rests[] = {{head.first, span.first}, {span.end, tail.end}};
    struct draft drafts[COUNT_OF(rests)];
    for (size_t i = 0; i < COUNT_OF(rests); i++) {
        struct batch rest = read_rest(db, column, rests[i]);
        write_draft(db, column, &rest, next_part, &drafts[i]);
        batch_release(&rest);
    }
    drop(db, column->job, column->kind, stored(span.first), stored(MAX(span.end, tail.end) - 1));
    for (size_t i = 0; i < COUNT_OF(rests); i++)
        insert(db, column, &drafts[i]);
}

void rows_replace(struct database *db, const struct column *column, struct span span,
                  const struct batch *row)
{
    if (span.first >= span.end)
        return;
    int64_t next_part = db->next_part;
    struct draft draft;
    write_draft(db, column, row ? row : &(struct batch){0}, &next_part, &draft);
    const struct span head = first_row_in(db, column, span);
    if (head.end)
        cut_out(db, column, span, head, &next_part);
    insert(db, column, &draft);
    db->next_part = next_part;
    while (head.end && payload_collect(db, column->job))
        database_flush(db);
}

bool rows_drop_some(struct database *db, int64_t job)
{
    sqlite3_stmt *query = QUERY(db,
                                "SELECT kind, last_index FROM batches WHERE job = ?1"
                                " ORDER BY kind, last_index LIMIT ?2",
                                job, ROWS_AT_ONCE);
    int64_t kind = -1, to = 0;
    while (database_next(db, query) && (kind < 0 || kind == sqlite3_column_int64(query, 0))) {
        kind = sqlite3_column_int64(query, 0);
        to = sqlite3_column_int64(query, 1);
    }
    sqlite3_reset(query);
    if (kind < 0)
        return false;
    drop(db, job, kind, INT64_MIN, to);
    db->load += ROWS_AT_ONCE * FORMAT_INLINE_BYTES;
    return true;
}
