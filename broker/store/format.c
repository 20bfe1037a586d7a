#include "broker/store/format.h"

#include <assert.h>
#include <endian.h>
#include <xxhash.h>

/* A change of format is a new entry at the end. Those that have been released never change. */
static const char *const migrations[] = {
    "CREATE TABLE state(commits INTEGER, next_part INTEGER);"
    "INSERT INTO state VALUES(0, 1);"
    "CREATE TABLE jobs(id INTEGER PRIMARY KEY AUTOINCREMENT, key INTEGER UNIQUE,"
    "                  checksum INTEGER, record BLOB);"
    "CREATE INDEX unrecorded ON jobs(id) WHERE record IS NULL;"
    "CREATE TABLE batches(job INTEGER, kind INTEGER, last_index INTEGER, count INTEGER,"
    "                     data_size INTEGER, offsets_size INTEGER, checksum INTEGER,"
    "                     first_part INTEGER, end_part INTEGER, bytes BLOB,"
    "                     PRIMARY KEY(job, kind, last_index)) WITHOUT ROWID;"
    "CREATE TABLE parts(id INTEGER PRIMARY KEY, bytes BLOB);"
    "CREATE TABLE garbage(job INTEGER, first_part INTEGER, end_part INTEGER,"
    "                     PRIMARY KEY(job, first_part)) WITHOUT ROWID;",
};

const int format_version = COUNT_OF(migrations);

const char *format_migration(int version)
{
    assert(version >= 0 && version < format_version);
    return migrations[version];
}

uint64_t format_checksum(uint64_t seed, const void *bytes, size_t size)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}

uint64_t format_checksum_number(uint64_t seed, uint64_t number)
{
    const uint64_t stored = htole64(number);
    return format_checksum(seed, &stored, sizeof stored);
}
