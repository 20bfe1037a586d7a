#include "broker/store/payload.h"

#include "broker/store/format.h"
#include "common/alloc.h"
#include "common/error.h"

#include <inttypes.h>
#include <stdlib.h>

#define PARTS_AT_ONCE 16

/* Offsets from 0 that never fall, whatever another process does to the batch's own. */
static uint32_t *steady_offsets(const struct batch *row)
{
    uint32_t *offsets = must_alloc((size_t)row->count + 1, sizeof *offsets);
    struct batch_reader reader = batch_read(row);
    for (uint32_t i = 1; i < row->count; i++) {
        size_t size;
        batch_next(&reader, &size);
        offsets[i] = htole32((uint32_t)reader.offset);
    }
    offsets[row->count] = htole32((uint32_t)row->data.size);
    return offsets;
}

/* The data may lie in shared memory too, so the checksum is taken of a copy. */
static void copy_out(uint8_t *to, const struct slice *data, const uint32_t *offsets, size_t at,
                     size_t size)
{
    const size_t of_data = at < data->size ? MIN(size, data->size - at) : 0;
    if (of_data)
        memcpy(to, data->data + at, of_data);
    if (offsets && size > of_data)
        memcpy(to + of_data, (const uint8_t *)offsets + (at + of_data - data->size),
               size - of_data);
}

static uint64_t checksum_of_sizes(const struct payload *payload, uint64_t seed)
{
    return format_checksum_number(format_checksum_number(seed, payload->data_size),
                                  payload->offsets_size);
}

struct payload payload_write(struct database *db, const struct batch *row, uint64_t seed,
                             int64_t *next_part, uint8_t *room)
{
    uint32_t *offsets = row->offsets.size ? steady_offsets(row) : NULL;
    struct payload payload = {.data_size = row->data.size, .inline_bytes = room};
    payload.offsets_size = offsets ? ((size_t)row->count + 1) * sizeof *offsets : 0;
    payload.checksum = checksum_of_sizes(&payload, seed);
    const size_t total = payload.data_size + payload.offsets_size;
    if (total <= FORMAT_INLINE_BYTES) {
        payload.inline_size = total;
        copy_out(room, &row->data, offsets, 0, total);
        payload.checksum = format_checksum(payload.checksum, room, total);
    } else {
        payload.first_part = *next_part;
        for (size_t at = 0; at < total && !database_failed(db); at += FORMAT_PART_BYTES) {
            const size_t size = MIN(FORMAT_PART_BYTES, total - at);
            database_flush(db);
            copy_out(db->scratch, &row->data, offsets, at, size);
            payload.checksum = format_checksum(payload.checksum, db->scratch, size);
            const int64_t id = (*next_part)++;
            sqlite3_stmt *insert = QUERY(db, "INSERT OR ROLLBACK INTO parts VALUES(?1, ?2)", id);
            database_run_with(db, insert, db->scratch, size);
        }
        payload.end_part = *next_part;
    }
    free(offsets);
    return payload;
}

struct reading {
    struct slice whole;
    size_t filled;
    uint64_t checksum;
};

static void take_bytes(struct database *db, struct reading *reading, const void *bytes, size_t size)
{
    if (size > reading->whole.size - reading->filled) {
        database_damaged(db, "a row is too long");
        return;
    }
    memcpy(reading->whole.data + reading->filled, bytes, size);
    reading->filled += size;
    reading->checksum = format_checksum(reading->checksum, bytes, size);
}

static void read_parts(struct database *db, const struct payload *payload, struct reading *reading)
{
    sqlite3_stmt *parts =
        QUERY(db, "SELECT bytes FROM parts WHERE id >= ?1 AND id < ?2 ORDER BY id",
              payload->first_part, payload->end_part);
    while (database_next(db, parts)) {
        size_t size;
        const void *bytes = database_bytes(db, parts, 0, &size);
        take_bytes(db, reading, bytes, size);
    }
}

void payload_read(struct database *db, const struct payload *payload, uint64_t seed,
                  struct batch *row)
{
    if (payload->data_size > UINT32_MAX || payload->offsets_size > UINT32_MAX) {
        database_damaged(db, "a row is of an impossible size");
        return;
    }
    const uint64_t total = payload->data_size + payload->offsets_size;
    struct reading reading = {slice_alloc(total), 0, checksum_of_sizes(payload, seed)};
    if (!reading.whole.blob)
        error_set(&db->error, INSPAN_ESYSTEM, "no memory for %" PRIu64 " bytes of the store in %s",
                  total, db->folder.path);
    else if (payload->first_part == payload->end_part)
        take_bytes(db, &reading, payload->inline_bytes, payload->inline_size);
    else
        read_parts(db, payload, &reading);
    if (reading.filled != total || reading.checksum != payload->checksum)
        database_damaged(db, "a row fails its checksum");
    if (!database_failed(db)) {
        row->data = slice_part(&reading.whole, 0, payload->data_size);
        row->offsets = slice_part(&reading.whole, payload->data_size, payload->offsets_size);
    }
    slice_release(&reading.whole);
}

bool payload_collect(struct database *db, int64_t job)
{
    sqlite3_stmt *newest = QUERY(
        db, "SELECT first_part, end_part FROM garbage WHERE job = ?1 ORDER BY first_part DESC",
        job);
    if (!database_next(db, newest))
        return false;
    const int64_t first = sqlite3_column_int64(newest, 0), end = sqlite3_column_int64(newest, 1);
    const int64_t cut = MAX(first, end - PARTS_AT_ONCE);
    sqlite3_reset(newest);
    database_run(db, QUERY(db, "DELETE FROM parts WHERE id >= ?1 AND id < ?2", cut, end));
    database_run(db,
                 QUERY(db, "DELETE FROM garbage WHERE job = ?1 AND first_part = ?2", job, first));
    if (cut > first)
        database_run(db, QUERY(db, "INSERT INTO garbage VALUES(?1, ?2, ?3)", job, first, cut));
    db->load += (uint64_t)(end - cut) * FORMAT_PAGE_BYTES;
    return true;
}
