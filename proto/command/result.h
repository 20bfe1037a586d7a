/* Reading what the executor sends: results, chunks of output and stamps of files. */
#pragma once

#include "proto/command/command.pb-c.h"
#include "proto/command/strings.h"

/* Both are for message_free, and NULL if the bytes are malformed. A failure that came without a
 * result, as when its worker died, reads as a result with nothing set. */
Command__Result *result_unpack(struct bytes bytes);
Command__Chunk *chunk_unpack(struct bytes bytes);

/* As a shell would report it: the exit status, 128 + the signal, or 127 if it never started. */
int result_status(const Command__Result *result);

/* How the file stands now; `directory` is a descriptor of the job's, or AT_FDCWD. The stamp points
 * to `path`. Returns whether it is a regular file. */
bool stamp_take(int directory, const char *path, Command__Stamp *stamp);

/* The first of the result's files that no longer stands as it did, or NULL. */
const Command__Stamp *result_changed_file(const Command__Result *result, int directory);
