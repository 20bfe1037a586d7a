/* What a worker rank owns of its node: cores, memory and devices.
 *
 * Start-up has three steps, so that probing overlaps MPI_Init and the node's ranks can compare
 * notes: inventory_begin, inventory_view, and inventory_settle with every rank's view. */
#pragma once

#include "common/blob.h"
#include "proto/inspan.pb-c.h"

#include <inspan/error.h>

#include <stdbool.h>

#define INVENTORY_MAX_DEVICES 64

enum opencl_devices {
    OPENCL_GPU, /* GPUs and accelerators */
    OPENCL_ALL,
    OPENCL_NONE,
};

struct inventory;

/* Starts the child that probes OpenCL drivers, if there are any, and returns at once. Call it
 * before MPI_Init, which it keeps from loading those drivers into this process. */
struct inventory *inventory_begin(enum opencl_devices opencl);

/* If this process was started as that child, probes and never returns. Call it first in main. */
void inventory_probe_main(int argc, char **argv);

/* Reads the machine, waits for the probe, and gives what this rank may use as bytes for its peers.
 */
int inventory_view(struct inventory *inventory, struct slice *view, inspan_error *error);

/* Divides the node among its worker ranks, with no overlap; `views[own]` is this rank's. Every rank
 * computes the same division. A rank may be left with nothing. */
int inventory_settle(struct inventory *inventory, const struct slice *views, unsigned count,
                     unsigned own, inspan_error *error);

/* The rank's capabilities; retired devices are listed, with their fault. The caller may set the
 * incarnation. Valid until the next call of either function. */
Wire__Advert *inventory_advert(struct inventory *inventory);
/* Its present load, free memory and device state. */
Wire__Heartbeat *inventory_telemetry(struct inventory *inventory);

/* Accepts NULL; ends the probe if it still runs. */
void inventory_destroy(struct inventory *inventory);
