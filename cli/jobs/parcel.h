/* What has arrived of one package: chunks of its output, and at last its outcome. */
#pragma once

#include "cli/jobs/spool.h"
#include "common/list.h"
#include "libclient/direct.h"
#include "proto/command/result.h"

#include <uthash.h>

struct stashed_chunk {
    struct piece data;
    Command__Chunk__Stream stream;
};

struct parcel {
    uint64_t index;
    UT_hash_handle hh; /* until its turn has come; */
    struct list node;  /* then in a queue */

    uint64_t token; /* of the attempt that the chunks belong to */
    struct stashed_chunk *chunks;
    uint32_t chunk_count, chunk_capacity;

    bool finished, skipped;
    struct piece package, failure, result;
};

/* An outcome, taken apart. Zeroed, it is none. */
struct report {
    uint64_t index;
    struct string package;
    Wire__Failure *failure;  /* NULL unless it failed */
    bool unfinished;         /* a reader was told that it has no outcome */
    Command__Result *result; /* for a job of the library, only `out` is set */
    struct string scratch;
};

/* A first chunk voids those before it; one that does not follow the last is left out. */
int parcel_add_chunk(struct parcel *parcel, struct spool *spool, const Wire__Printed *printed,
                     inspan_error *error);
int parcel_finish(struct parcel *parcel, struct spool *spool, const struct outcome *outcome,
                  inspan_error *error);

/* Replaces `report`. */
int parcel_report(const struct parcel *parcel, const struct spool *spool, bool commands,
                  struct report *report, inspan_error *error);
void report_fini(struct report *report);

/* Accepts NULL. */
void parcel_destroy(struct parcel *parcel, struct spool *spool);
