/* The bytes of a row: its data, then its offsets. A few lie in the row itself, and more in parts,
 * so that no row comes near SQLite's limit and no transaction need hold a whole one. */
#pragma once

#include "broker/store/database.h"

struct payload {
    uint64_t data_size, offsets_size;
    uint64_t checksum;
    int64_t first_part, end_part; /* equal if the bytes are inline */
    const void *inline_bytes;
    size_t inline_size;
};

/* Writes the parts of `row` from `*next_part` on, and may commit. They are dropped after a crash
 * or rollback until the database's `next_part` has passed them. Inline bytes go into `room`. `seed`
 * is the checksum of whose row it is. */
struct payload payload_write(struct database *db, const struct batch *row, uint64_t seed,
                             int64_t *next_part, uint8_t *room);

/* Fills the slices of `row`, whose count is set; leaves them empty on failure. */
void payload_read(struct database *db, const struct payload *payload, uint64_t seed,
                  struct batch *row);

/* Deletes the newest few of the parts that are a job's garbage. False if there were none. */
bool payload_collect(struct database *db, int64_t job);
