/* The inside of the broker: the shell around the scheduler. It turns frames into events, and the
 * scheduler's actions into frames. */
#pragma once

#include "broker/broker.h"
#include "broker/core/model.h"
#include "common/alloc.h"
#include "common/claim.h"
#include "transport/listener.h"

#include <jansson.h>

enum broker_phase {
    BROKER_GATHERING, /* waits for the workers' adverts */
    BROKER_RESUMING,  /* no client may find a job stopped that is about to be taken up */
    BROKER_SERVING,
    BROKER_DRAINING,
    BROKER_STOPPING,
    BROKER_CLOSING,
};

struct broker {
    struct hub *hub;
    struct broker_options options;
    enum broker_phase phase;
    struct claim *claim;
    struct listener *listener;
    uint64_t started_ns, incarnation;

    struct scheduler *scheduler;
    struct actions actions;
    struct chore decide;
    uv_timer_t wake, beat, farewell, deadline;
    bool resumed, out_of_time;
    int open_handles;
    bool used; /* a client has been attached */

    struct member **members; /* by the scheduler's worker id */
    uint32_t member_count, node_count;
    struct list annexes;
    bool elastic; /* workers may yet come, so a job that fits none waits */

    struct list connections;
    size_t connection_count, attached_count;

    struct order *orders; /* unfinished, by handle */
    uint64_t last_handle;
    json_t *history; /* the status of the last jobs that ended */

    struct list vaults;
};

enum member_state {
    MEMBER_GREETED, /* all that it says before its advert is from an earlier life */
    MEMBER_UP,
    MEMBER_LOST,
    MEMBER_GONE, /* for good */
};

/* A worker, as the broker knows it. */
struct member {
    struct broker *broker;
    uint32_t id;
    int rank;
    uint32_t node;
    struct link *link;
    const struct annex *annex; /* NULL for the broker's own island */
    uint64_t ends_ns;          /* when its work must be over, or 0 */
    bool has_neighbour;        /* another worker shares its node */
    bool follower;             /* and that one came first */
    enum member_state state;
    uint64_t incarnation;
    struct watch watch;
    Wire__Advert *advert;       /* NULL before the first */
    Wire__Heartbeat *telemetry; /* likewise */
    uint64_t done_at_beat;
    double rate;
};

/* Steps the scheduler now; it decides before the loop sleeps. */
void broker_step(struct broker *broker, struct event event);

/* Something has ended that the start or the end of the broker may be waiting for. */
void broker_changed(struct broker *broker);

const char *broker_why_stopped(const struct broker *broker);

/* ---- member.c ---- */

/* A member behind a relay has a branch for its link, and owns that. */
struct member *member_create(struct broker *broker, struct link *link, int rank, uint32_t node,
                             const struct annex *annex, uint64_t ends_ns);
bool member_on_frame(void *member, const struct incoming *incoming);

/* Its island has gone. */
void member_retire(struct member *member);

/* NULL before its first advert. */
const struct worker *member_worker(const struct member *member);

void members_beat(struct broker *broker);
bool members_gathered(const struct broker *broker);
void members_give_up(struct broker *broker);
void members_dismiss(struct broker *broker);
void member_act(struct member *member, struct order *order, const struct action *action);

static inline const char *member_host(const struct member *member)
{
    return member->advert ? member->advert->host : "";
}

/* ---- status.c ---- */

json_t *status_of_cluster(struct broker *broker, bool each_worker);
json_t *status_of_topology(const struct broker *broker);

json_t *status_of_order(const struct order *order);

/* A job that is not running; one that its broker never finished counts as stopped. */
json_t *status_of_record(const Wire__Record *record);

/* The status of the last jobs that ended. Remembering takes `job` over, and updates what is known.
 */
#define STATUS_HISTORY_JOBS 100
void status_remember(struct broker *broker, json_t *job);
json_t *status_recall(const struct broker *broker, const char *id_start);
void status_forget(struct broker *broker, const uint8_t *job_id);
