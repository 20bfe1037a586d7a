#include "broker/store/operation.h"

#include "broker/store/jobs.h"
#include "broker/store/rows.h"

static void clear_answer(struct operation *operation)
{
    struct answer *answer = &operation->answer;
    for (size_t i = 0; operation->verb == VERB_OPEN && i < answer->count; i++)
        slice_release(&((struct stored_job *)answer->items)[i].record);
    for (size_t i = 0; operation->verb == VERB_GET && i < answer->count; i++)
        batch_release(&((struct batch *)answer->items)[i]);
    free(answer->items);
    *answer = (struct answer){0};
}

static struct column column_of(const struct operation *operation, struct database *db)
{
    const uint64_t key = operation->key;
    const int64_t id = operation->verb == VERB_PUT ? jobs_ensure(db, key) : jobs_find(db, key);
    return (struct column){id, key, operation->kind};
}

void operation_perform(struct operation *operation, struct database *db)
{
    clear_answer(operation);
    if (operation_writes(operation))
        database_begin(db);
    struct column column;
    switch (operation->verb) {
    case VERB_OPEN:
        jobs_list(db, &operation->answer);
        break;
    case VERB_GET:
        column = column_of(operation, db);
        rows_get(db, &column, operation->span, operation->bytes, &operation->answer);
        break;
    case VERB_SPANS:
        column = column_of(operation, db);
        rows_spans(db, &column, &operation->answer);
        break;
    case VERB_PUT_JOB:
        jobs_put(db, operation->key, &operation->row.data);
        break;
    case VERB_FORGET_JOB:
        jobs_forget(db, operation->key);
        break;
    case VERB_PUT:
    case VERB_ERASE:
        column = column_of(operation, db);
        rows_replace(db, &column, operation->span,
                     operation->verb == VERB_PUT ? &operation->row : NULL);
        break;
    case VERB_CLOSE:
        break;
    }
}

void operation_fail(struct operation *operation, const inspan_error *error)
{
    clear_answer(operation);
    if (!operation->error)
        operation->error = must_alloc(1, sizeof *error);
    *operation->error = *error;
}

static void call_back(const struct operation *operation)
{
    const struct answer *answer = &operation->answer;
    if (!operation->callback.done)
        return;
    if (operation->verb == VERB_OPEN)
        operation->callback.jobs(operation->user, answer->items, answer->count, operation->error);
    else if (operation->verb == VERB_GET)
        operation->callback.rows(operation->user, answer->items, answer->count, operation->error);
    else if (operation->verb == VERB_SPANS)
        operation->callback.spans(operation->user, answer->items, answer->count, operation->error);
    else
        operation->callback.done(operation->user, operation->error);
}

void operation_finish(struct operation *operation)
{
    call_back(operation);
    clear_answer(operation);
    batch_release(&operation->row);
    free(operation->error);
    free(operation);
}
