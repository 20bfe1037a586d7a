/* One call of store.h. It is made and finished on the loop's thread, and performed on the store's,
 * which only reads the slices that it was given. */
#pragma once

#include "broker/store/answer.h"
#include "broker/store/database.h"
#include "common/list.h"

enum verb {
    VERB_OPEN,
    VERB_GET,
    VERB_SPANS,
    VERB_CLOSE,
    VERB_PUT_JOB, /* from here on they write */
    VERB_FORGET_JOB,
    VERB_PUT,
    VERB_ERASE,
};

struct operation {
    struct list node;
    enum verb verb;
    enum row_kind kind;
    uint64_t key;
    struct span span;
    uint64_t bytes;
    struct batch row; /* a job's record is its data */
    union {
        store_done_cb done;
        store_jobs_cb jobs;
        store_rows_cb rows;
        store_spans_cb spans;
    } callback;
    void *user;

    struct answer answer;
    inspan_error *error;
};

#define OPERATIONS_FRONT(list) LIST_FRONT(list, struct operation, node)

static inline bool operation_writes(const struct operation *operation)
{
    return operation->verb >= VERB_PUT_JOB;
}

/* May be done again after a rollback. */
void operation_perform(struct operation *operation, struct database *db);

void operation_fail(struct operation *operation, const inspan_error *error);

/* Calls back, and frees it. */
void operation_finish(struct operation *operation);
