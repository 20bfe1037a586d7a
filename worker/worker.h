/* A worker: owns some cores and devices of a node, and pulls work for them over its link. */
#pragma once

#include "transport/link.h"
#include "worker/inventory.h"

struct worker_rank;

/* `on_stopped` comes once, after the last executor has gone, and the worker is freed. Its `error`
 * is NULL if the broker or worker_rank_stop ended it. The link and the inventory stay the caller's.
 */
struct worker_rank *worker_rank_open(struct hub *hub, struct link *link,
                                     struct inventory *inventory,
                                     void (*on_stopped)(void *user, const inspan_error *error),
                                     void *user);

/* Tells the broker, and ends all executors. */
void worker_rank_stop(struct worker_rank *worker);
