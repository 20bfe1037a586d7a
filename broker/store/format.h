/* What a store looks like on disk. docs/store.md describes it. */
#pragma once

#include "common/util.h"

#include <stdint.h>

#define FILE_DATABASE "store.db"
#define FILE_DRAFT "store.new" /* the database while it is being made */
#define FILE_MARK "store.mark"
#define LOG_SUFFIX "-log"

#define FORMAT_APPLICATION_ID 0x696e7370 /* "insp" */
#define FORMAT_PAGE_BYTES (8 * KIB)
#define FORMAT_PAGE_CHECKSUM_BYTES 8
#define FORMAT_INLINE_BYTES 256 /* a larger row lies in parts */
#define FORMAT_PART_BYTES (256 * KIB)

/* The version that this program writes. */
extern const int format_version;

/* The SQL that takes a store from `version` to the next. Version 0 is an empty database. */
const char *format_migration(int version);

/* `seed` may be the checksum of what went before. */
uint64_t format_checksum(uint64_t seed, const void *bytes, size_t size);
uint64_t format_checksum_number(uint64_t seed, uint64_t number);
