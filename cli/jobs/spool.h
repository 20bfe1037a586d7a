/* Bytes that wait for their turn: the first few megabytes in memory, the rest in a temporary file
 * that has no name. */
#pragma once

#include "proto/command/strings.h"

#include <inspan/error.h>

#include <stdint.h>

/* Zeroed, it is empty. */
struct spool {
    size_t memory_bytes;
    int fd; /* 0 until a file is needed */
    uint64_t end, filed_count;
};

/* Zeroed, it holds nothing. */
struct piece {
    void *memory; /* otherwise it is in the file */
    uint64_t offset;
    size_t size;
};

int spool_put(struct spool *spool, struct bytes bytes, struct piece *piece, inspan_error *error);

/* Replaces the contents of `out`. */
int spool_get(const struct spool *spool, const struct piece *piece, struct string *out,
              inspan_error *error);

void spool_drop(struct spool *spool, struct piece *piece);

/* Its pieces must have been dropped. */
void spool_fini(struct spool *spool);

/* Makes a private file in $TMPDIR, else in /var/tmp or /tmp. Returns its descriptor, or -1 with
 * errno set. The caller frees `path` either way. */
int temporary_file(const char *prefix, char **path);
