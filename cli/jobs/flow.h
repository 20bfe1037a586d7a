/* A stream whose outcomes are pulled. Between a flow_next that gave one and the next call, the
 * stream is paused, so the caller may wait for other things without piling anything up.
 *
 * An attached job's outcomes are taken as they come and put in order here, where they can spill to
 * disk: behind a slow package the others go on finishing. A kept job has its store for that. */
#pragma once

#include "cli/jobs/parcel.h"
#include "cli/jobs/session.h"
#include "common/spans.h"

struct flow_options {
    struct bytes shared;
    bool commands; /* its results are those of commands */
    bool unordered;
    const struct spans *only; /* an attached job's indices; NULL for all */
};

/* Zeroed, it is closed. It must not move while open. */
struct flow {
    struct session *session;
    struct flow_options options;
    inspan_stream *stream; /* NULL once it has ended */
    inspan_error error;    /* why it ended, or must; a package's failure may be one reason */
    uint8_t id[JOB_ID_BYTES];
    bool sorts, paused, blocked, broken;

    uint64_t turn; /* the next index, unless it is unordered */
    uint64_t written, taken;
    struct tally arrived;
    uint64_t arrived_bytes;
    struct parcel *early; /* by index */
    struct list ready;
    size_t ready_bytes;
    struct parcel *current; /* that of `report` */
    struct report report;
    struct spool spool;
};

int flow_open(struct flow *flow, struct session *session, const Wire__Job *spec,
              struct flow_options options, inspan_error *error);

/* Opens a reader of a kept job. It does not end with an error just because it saw a failure. */
int flow_read(struct flow *flow, struct session *session, const char *reference, bool commands,
              Wire__Access access, uint64_t start, inspan_error *error);

/* Cancels the stream unless it has ended, and waits for that; a second signal ends the wait. */
void flow_close(struct flow *flow);

/* The next outcome, valid until the next call; NULL if there is none yet. */
const struct report *flow_next(struct flow *flow);

/* Waits for it. NULL at the end, and then `error` has the flow's or the session's, or code 0. */
const struct report *flow_await(struct flow *flow, inspan_error *error);

bool flow_is_over(const struct flow *flow);

/* Until a flow_next that gives nothing. */
void flow_pause(struct flow *flow);

/* What has come of the package that flow_next last gave, or of one whose turn is to come. */
struct parcel *flow_parcel(const struct flow *flow, uint64_t index);

/* How many packages it is worth making now; flow_write may take fewer. */
uint64_t flow_room(const struct flow *flow);

/* `carried` is NULL, or as in direct_carry. INSPAN_WAIT when the package was taken and the room is
 * used up; INSPAN_EINVAL if the job wants no more. */
int flow_write(struct flow *flow, struct bytes package, const uint64_t *carried);
