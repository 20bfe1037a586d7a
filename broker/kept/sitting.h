/* A client's seat at a kept job. A writer sends the packages (writer.c); a reader is sent them
 * (reader.c). Either way, the outcomes of the packages that the client holds are `wanted`, and the
 * courier (courier.c) delivers them: as they become durable if the client keeps up, and otherwise
 * from the store. */
#pragma once

#include "broker/kept/kept.h"

struct sitting {
    struct seat seat;
    struct broker *broker;
    Wire__Job *spec;
    struct slice shared;
    struct finder finder;
    struct tenant tenant;
    struct leaver leaver;
    bool seated; /* it has been let in, and its job is loaded */
    bool over, cancelled;
    inspan_error error;
    unsigned reads;

    /* courier.c */
    struct spans wanted;
    uint64_t unread_bytes, floor, unread_print_bytes;
    bool delivering, saw_failure;
    uint64_t awaited; /* the first index that is being read */
    bool found_awaited;

    /* writer.c */
    struct list arrivals; /* packages that are not yet checked */
    uint64_t arrived_bytes;
    uint64_t checked, acknowledged, end_count;
    uint64_t window_packages, window_bytes;
    bool checking, complete;
    bool on_probation; /* nothing is changed or delivered for it yet */
    uint64_t heard_ns;
    struct chore look_again;
    bool started_run;
    struct tenant replaced;

    /* reader.c */
    uint64_t cursor, part_first;
    bool loading;
};

/* Ends it, as soon as its reads have. `error` may be NULL. */
void sitting_end(struct sitting *sitting, const inspan_error *error);
size_t sitting_print(struct sitting *sitting, Wire__Printed *printed);

/* kept_get, for a callback that calls sitting_got first: that says whether to go on. */
void sitting_get(struct sitting *sitting, struct kept *kept, enum row_kind kind, struct span span,
                 uint64_t bytes, void (*callback)(void *, const struct batch *, size_t),
                 void *user);
bool sitting_got(struct sitting *sitting);

void courier_update(struct sitting *sitting);
void courier_on_outcome(struct tenant *tenant, enum row_kind kind, const struct batch *row);

/* Whether nothing that is wanted has an outcome yet. */
bool courier_is_idle(const struct sitting *sitting);

void reader_update(struct sitting *sitting);

/* Finds or makes the job, and has the sitting enter it. */
void admission_enter(struct sitting *sitting, struct vault *vault);

/* Once a job that existed is loaded: checks that it is the same, but for its packages. */
void admission_resume(struct sitting *sitting);

/* Once those have matched, as far as the client sends them unanswered: has the job run. */
void admission_confirm(struct sitting *sitting);

void writer_update(struct sitting *sitting);
bool writer_take(struct sitting *sitting, const struct batch *packages, uint64_t carried);
void writer_widen(struct sitting *sitting, uint64_t packages, uint64_t bytes);
void writer_leave(struct sitting *sitting);

/* Stored packages from here on must not run yet: the client may turn out to have other ones. */
uint64_t writer_cleared(const struct sitting *sitting);
