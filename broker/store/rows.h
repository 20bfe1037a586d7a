/* The rows of one kind of one job. Writes need an open transaction. */
#pragma once

#include "broker/store/answer.h"
#include "broker/store/database.h"

struct column {
    int64_t job; /* its id in the database, or 0 if it has none */
    uint64_t key;
    enum row_kind kind;
};

/* Removes the items in `span`, and puts `row` there unless it is NULL. This may commit, but a crash
 * leaves all of the change or none; and doing it again does no harm. */
void rows_replace(struct database *db, const struct column *column, struct span span,
                  const struct batch *row);

/* Adds batches to `rows`. */
void rows_get(struct database *db, const struct column *column, struct span span, uint64_t bytes,
              struct answer *rows);

void rows_spans(struct database *db, const struct column *column, struct answer *spans);

/* Removes some rows of a job, and lists their parts as garbage. False if it had none. */
bool rows_drop_some(struct database *db, int64_t job);
