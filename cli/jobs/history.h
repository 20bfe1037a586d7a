/* What the earlier runs of a named job have left: whether their files still stand as they did and,
 * for --update, which inputs have a result. */
#pragma once

#include "cli/jobs/request.h"

/* Zeroed, there is none. */
struct history {
    bool replaced; /* there is an old job, and --update is to take its place */
    struct job job;
    struct finding *findings; /* sorted */
    size_t count, capacity;
    uint64_t lost_outputs; /* successes whose file of --output is not there */
};

/* Starts no cluster. Without --update, a changed file is INSPAN_ECHANGED. Either way the caller
 * ends with history_fini. */
int history_read(struct history *history, struct session *session, const struct request *request,
                 inspan_error *error);

/* The old index of a result that this package can keep, or NULL. Each is given once. */
const uint64_t *history_take(struct history *history, uint64_t index, struct bytes package);

void history_fini(struct history *history);
