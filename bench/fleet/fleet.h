/* Simulated workers. Their lanes only wait and then answer a package with itself; what they tell
 * the broker goes through the real worker's report.c. */
#pragma once

#include "worker/state.h"

#define FLEET_CORES 100

/* A slot is a millisecond, so this is more than the longest package. */
#define FLEET_SLOTS 65536

struct fleet {
    struct hub *hub;
    double package_ms, spread; /* a package takes package_ms * (1 ± spread), evenly distributed */
    struct list slots[FLEET_SLOTS]; /* runs, by when they end */
    uint64_t clock_ms;              /* the last slot that has been emptied */
    uv_timer_t tick;
    uint64_t running, most_running; /* lanes */
};

struct stand_in {
    struct worker_rank rank;
    struct fleet *fleet;
    uint32_t number;
};

void fleet_init(struct fleet *fleet, struct hub *hub, double package_ms, double spread);

/* Ends the program on a frame that a broker should not send. */
void stand_in_on_frame(struct stand_in *worker, const struct incoming *incoming);
void stand_in_beat(struct stand_in *worker);
