/* The devices that a rank may use: what the probe found and what the visibility variables name,
 * each counted once. */
#pragma once

#include "worker/machine/probe.h"

struct device {
    char name[128];
    char id[ID_BYTES];
    char bus[24];
    char key[448];      /* equal in every rank that sees this device */
    char selector[320]; /* for <inspan/opencl.h>; "" without an OpenCL driver */
    uint64_t memory;
    enum vendor vendor;
    unsigned variables; /* a bit for each vendor whose variable takes `id` */
};

struct devices {
    unsigned count;
    struct device list[INVENTORY_MAX_DEVICES];
    char note[256]; /* why there are none, or what went wrong */
};

void devices_find(struct devices *devices, const struct probe_report *report,
                  const struct visibility *visibility, enum opencl_devices wanted);
