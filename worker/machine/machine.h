/* The state behind worker/inventory.h and worker/placement.h. */
#pragma once

#include "worker/machine/allocation.h"
#include "worker/machine/devices.h"
#include "worker/machine/divide.h"
#include "worker/placement.h"

#define DEVICE_BIT(index) (UINT64_C(1) << (index))

struct core {
    hwloc_obj_t objects[LEVEL_NODE]; /* what it is part of, at each level below the node */
    uint64_t near;                   /* a bit for each device that it is near */
    uint64_t home;                   /* the devices for whose lanes it is kept free, if it can be */
    const struct placement *holder;
};

struct owned_device {
    struct device *device;
    unsigned used_milli;
    char *fault;
};

/* What the broker is told, and the memory that it points into. */
struct messages {
    Wire__Advert advert;
    Wire__Heartbeat heartbeat;
    Wire__Device devices[INVENTORY_MAX_DEVICES];
    Wire__Device *device_list[INVENTORY_MAX_DEVICES];
};

struct inventory {
    /* What the rank sees */
    enum opencl_devices wanted;
    struct visibility visibility;
    struct probe probe;
    struct devices seen;
    hwloc_topology_t topology;
    struct allocation allocation;

    /* What it owns */
    struct portion portion;
    struct core *cores; /* in the machine's order */
    unsigned core_count;
    struct owned_device devices[INVENTORY_MAX_DEVICES];
    unsigned device_count;
    uint64_t memory;
    uint64_t memory_used;
    bool hides_gpus; /* the node has some, which a lane must not see unless they are its own */

    struct messages messages;
};

struct placement {
    struct inventory *inventory;
    struct needs needs;
    uint64_t devices;
};

/* The hardware threads of a lane, or all of the allocation's if it owns none; for the caller to
 * free. */
hwloc_cpuset_t placement_cpus(const struct placement *placement);

/* The rank's part of an amount of the node's memory. */
uint64_t inventory_part(const struct inventory *inventory, uint64_t memory);

/* Fills in, and frees, the parts of the advert that never change. */
int advert_init(struct inventory *inventory, inspan_error *error);
void advert_fini(struct inventory *inventory);

/* As a list such as "0-3,8", for the caller to free. */
char *advert_format_cpus(hwloc_const_cpuset_t cpus);
