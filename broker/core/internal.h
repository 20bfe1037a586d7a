/* What the files of the scheduler call in each other. */
#pragma once

#include "broker/core/model.h"
#include "common/alloc.h"

/* ---- scheduler.c ---- */

/* Takes over its batch and message. */
void emit(struct scheduler *scheduler, struct action action);
/* Takes the text over. */
void notify(struct scheduler *scheduler, const struct job *job, uint32_t worker, char *text);
void job_changed(struct scheduler *scheduler, struct job *job);
void worker_changed(struct scheduler *scheduler, struct worker *worker);

/* ---- fleet.c: workers, and what fits them ---- */

void worker_up(struct scheduler *scheduler, uint32_t id, const struct worker_terms *terms);
void worker_lost(struct scheduler *scheduler, struct worker *worker, bool blameless);
void worker_destroy(struct worker *worker);
struct resources worker_free(const struct worker *worker);

struct resources resources_plus(struct resources have, const struct needs *needs, uint64_t lanes);
/* Stops at zero. */
struct resources resources_minus(struct resources have, const struct needs *needs, uint64_t lanes);
uint64_t resources_fit(const struct resources *have, const struct needs *needs);

/* Fails if there are workers, and none could ever run the job. */
int fleet_check_fit(const struct scheduler *scheduler, const struct job *job, inspan_error *error);

/* Fails if workers fit the job, but all of them end too soon for another of its packages. */
int fleet_check_time(const struct scheduler *scheduler, const struct job *job, inspan_error *error);

/* ---- job.c: a job's life and its packages ---- */

void job_open(struct scheduler *scheduler, uint64_t id, const struct job_terms *terms);
void job_destroy(struct scheduler *scheduler, struct job *job);
void job_add(struct job *job, const struct batch *batch);

/* Both take over a range that is in no list. */
void job_requeue(struct job *job, struct range *range);
void job_retire(struct job *job, struct range *range);

/* Drops the packages from `limit` on, unless they are running. */
void job_truncate(struct scheduler *scheduler, struct job *job, uint64_t limit);
void job_drain(struct scheduler *scheduler, struct job *job);
void job_abort(struct scheduler *scheduler, struct job *job, const inspan_error *error);

/* Closes a job that has no more to do, and finishes it when its lanes are gone. */
void job_advance(struct scheduler *scheduler, struct job *job);

/* ---- share.c: lanes, and what workers say of them ---- */

/* The share that can still grow, or NULL. */
struct share *share_find(const struct worker *worker, const struct variant *variant);
struct share *share_create(struct scheduler *scheduler, struct job *job, struct variant *variant,
                           struct worker *worker);
void share_resize(struct scheduler *scheduler, struct share *share, uint32_t lanes);
void share_destroy(struct scheduler *scheduler, struct share *share);
void share_send_grant(struct scheduler *scheduler, struct share *share);

/* Whether a lane of it has had nothing to do for a while; is about to be between packages; and
 * whether it has worked for long enough to make way for a job that has no lane. */
bool share_has_idled(const struct scheduler *scheduler, const struct share *share);
bool share_frees_soon(const struct share *share);
bool share_has_had_turn(const struct scheduler *scheduler, const struct share *share);

/* Brings its place in the lists of starved, hungry and idle shares up to date. */
void share_refile(struct scheduler *scheduler, struct share *share);

void share_put(struct scheduler *scheduler, struct share *share, struct range *range,
               uint32_t lane_count);
/* Removes what it has from `index` on, up to `most`; NULL if it does not have `index`. */
struct range *share_take(struct scheduler *scheduler, struct share *share, uint64_t index,
                         uint64_t most);
void share_on_event(struct scheduler *scheduler, struct share *share, const struct event *event);

/* ---- pace.c: batch sizes and windows, from measured speed ---- */

void pace_observe(double *mean, double sample);
void pace_overrun(struct variant *variant);

/* Packages to give a lane at once; how many such batches it should have, counting the one that it
 * works on; and how long prefetched work may wait. */
uint32_t pace_batch(const struct job *job, const struct variant *variant);
uint32_t pace_depth(const struct job *job, const struct variant *variant);
uint64_t pace_patience_ns(const struct job *job, const struct variant *variant);

/* A strict order of a job's variants. Until they are measured, devices count as faster. */
bool pace_faster(const struct variant *a, const struct variant *b);

/* How many packages a variant's lanes may take, `count` each after `queued` others, without other
 * kinds of lane being done with them sooner. A lane that has nothing defers only to faster ones. */
uint64_t pace_allowance(const struct job *job, const struct variant *variant, double queued,
                        uint32_t count);

void pace_windows(struct scheduler *scheduler, struct job *job);

/* ---- allot.c: which job gets how much of a worker ---- */

/* Brings the job's place among the waiting up to date, and looks for room if it newly wants some.
 */
void allot_consider(struct scheduler *scheduler, struct job *job);
void allot_worker(struct scheduler *scheduler, struct worker *worker);

/* Has it look for room again, and forgets the room that is being made for it. */
void allot_reset(struct scheduler *scheduler, struct job *job);
void allot_forget_worker(struct worker *worker);

/* ---- quota.c: limits on lanes, within a job and across jobs ---- */

void quota_count(struct scheduler *scheduler, struct job *job, int64_t lanes, int64_t held);

/* What this job holds or asks for of its pools has changed. */
void quota_changed(struct scheduler *scheduler, const struct job *job);

/* Takes a lane from a job, where another deserves its part of a full pool more. */
void quota_decide(struct scheduler *scheduler);
bool quota_is_contested(const struct scheduler *scheduler);

/* ---- feed.c: which packages go to which share ---- */

void feed_job(struct scheduler *scheduler, struct job *job);
void feed_end_isolation(struct scheduler *scheduler, struct share *share);

/* ---- blame.c: what a failure costs a package ---- */

#define DEATHS_TO_SUSPECT 2

/* These take the range or the failure over. */
void blame_failure(struct scheduler *scheduler, struct share *share, struct range *range,
                   const struct event *event);
void blame_death(struct scheduler *scheduler, struct share *share, struct range *range);
void convict(struct scheduler *scheduler, struct job *job, struct failure failure);
void run_again(struct job *job, struct failure failure);

/* ---- trust.c: whether a failure is the package's fault or the node's ---- */

enum standing trust_standing(const struct job *job, const struct worker *worker);
void trust_success(struct scheduler *scheduler, struct share *share, const struct batch *batch);
/* Takes the failure over. */
void trust_failure(struct scheduler *scheduler, struct share *share, struct failure failure);

/* Acquits the nodes that stand trial over this package. */
void trust_dismiss(struct scheduler *scheduler, struct job *job, uint64_t index);

/* Packages from here on wait until the failures that are held are settled. */
uint64_t trust_barrier(const struct job *job);

/* The highest index that a trial is about, or 0. */
uint64_t trust_last_on_trial(const struct job *job);

/* Settles the held failures whose time has come. */
void trust_review(struct scheduler *scheduler, struct job *job);

/* Drops the held failures and trials that lie past the job's limit. */
void trust_truncate(struct scheduler *scheduler, struct job *job);
void trust_destroy(struct job *job);

/* ---- faults.c: where a job may have lanes ---- */

void faults_add(struct scheduler *scheduler, struct share *share, uint32_t most, const char *fault);

void faults_tell(struct scheduler *scheduler, const struct share *share);

/* The most lanes that the job may have there, as far as faults and trust go. */
uint64_t faults_cap(const struct job *job, const struct worker *worker,
                    const struct variant *variant);

/* Whether a worker that is not on `node` may run the job. */
bool has_worker_besides(const struct scheduler *scheduler, const struct job *job,
                        const struct trust *node);

/* Fails the job if faults have left it no worker. */
void faults_check_alive(struct scheduler *scheduler, struct job *job);
void faults_destroy(struct job *job);
