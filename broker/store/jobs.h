/* The jobs of a store. Writes need an open transaction.
 *
 * Rows belong to a job's id, not to its key. So forgetting only takes key and record away, after
 * which the key is free again; and what is left is swept up in steps, also after a crash. */
#pragma once

#include "broker/store/answer.h"
#include "broker/store/database.h"

/* The id of a job, or 0. */
int64_t jobs_find(struct database *db, uint64_t key);

/* The same, but makes one without a record if there is none. That lasts until the store closes. */
int64_t jobs_ensure(struct database *db, uint64_t key);

void jobs_put(struct database *db, uint64_t key, const struct slice *record);
void jobs_forget(struct database *db, uint64_t key);

/* Adds a stored_job to `jobs` for each. */
void jobs_list(struct database *db, struct answer *jobs);

bool jobs_exist(struct database *db);

/* Whether there is something to sweep. */
bool jobs_left_over(struct database *db);

/* Sweeps for one transaction's worth. True if nothing is left. */
bool jobs_sweep(struct database *db);
