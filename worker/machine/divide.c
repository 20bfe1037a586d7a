#include "worker/machine/divide.h"

#include "common/alloc.h"
#include "topology/locality.h"
#include "worker/machine/system.h"

#include <stdlib.h>
#include <string.h>

#define NOBODY (-1)

/* A core or a device. */
struct item {
    hwloc_bitmap_t takers; /* the ranks that may use it */
    hwloc_cpuset_t cpus;   /* a core's hardware threads, or the CPUs near a device */
    const char *key;       /* of a device */
    int owner;
};

struct rank {
    hwloc_cpuset_t allowed;
    hwloc_cpuset_t cpus; /* of the cores that it got */
    unsigned cores;
    unsigned devices;
};

struct node {
    struct rank *ranks;
    unsigned rank_count;
    struct item *cores;
    unsigned core_count;
    struct item *devices;
    unsigned device_count;
    unsigned cores_left; /* that may still be given out */
};

static hwloc_bitmap_t parse_cpus(const char *list)
{
    hwloc_bitmap_t cpus = must(hwloc_bitmap_alloc());
    hwloc_bitmap_list_sscanf(cpus, list);
    return cpus;
}

static void list_cores(struct node *node, hwloc_topology_t topology)
{
    hwloc_cpuset_t all = parse_cpus("");
    for (unsigned rank = 0; rank < node->rank_count; rank++)
        hwloc_bitmap_or(all, all, node->ranks[rank].allowed);
    node->cores =
        must_alloc((size_t)hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU), sizeof *node->cores);
    for (hwloc_obj_t pu = NULL; (pu = locality_next_core(topology, all, pu));) {
        struct item *core = &node->cores[node->core_count++];
        core->takers = parse_cpus("");
        core->cpus = must(hwloc_bitmap_dup(locality_object(pu, LEVEL_CORE)->cpuset));
        core->owner = NOBODY;
        for (unsigned rank = 0; rank < node->rank_count; rank++)
            if (hwloc_bitmap_intersects(core->cpus, node->ranks[rank].allowed))
                hwloc_bitmap_set(core->takers, rank);
    }
    hwloc_bitmap_free(all);
}

/* Finds the device, or adds it. */
static struct item *device_for(struct node *node, const Wire__ViewDevice *seen)
{
    for (unsigned i = 0; i < node->device_count; i++)
        if (strcmp(node->devices[i].key, seen->key) == 0)
            return &node->devices[i];
    struct item *device = &node->devices[node->device_count++];
    *device = (struct item){parse_cpus(""), parse_cpus(seen->near), seen->key, NOBODY};
    return device;
}

static void node_init(struct node *node, hwloc_topology_t topology, Wire__View *const *views,
                      unsigned count)
{
    *node = (struct node){.ranks = must_alloc(count, sizeof *node->ranks), .rank_count = count};
    size_t sightings = 0;
    uint64_t most_cores = 0;
    for (unsigned rank = 0; rank < count; rank++) {
        node->ranks[rank] = (struct rank){parse_cpus(views[rank]->cpus), parse_cpus("")};
        sightings += views[rank]->n_devices;
        most_cores = system_tighter(most_cores, views[rank]->most_cores);
    }
    list_cores(node, topology);
    node->cores_left = (unsigned)system_tighter(most_cores, node->core_count);
    node->devices = must_alloc(sightings + 1, sizeof *node->devices);
    for (unsigned rank = 0; rank < count; rank++)
        for (size_t i = 0; i < views[rank]->n_devices; i++)
            hwloc_bitmap_set(device_for(node, views[rank]->devices[i])->takers, rank);
}

static void free_items(struct item *items, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        hwloc_bitmap_free(items[i].takers);
        hwloc_bitmap_free(items[i].cpus);
    }
    free(items);
}

static void node_fini(struct node *node)
{
    for (unsigned rank = 0; rank < node->rank_count; rank++) {
        hwloc_bitmap_free(node->ranks[rank].allowed);
        hwloc_bitmap_free(node->ranks[rank].cpus);
    }
    free(node->ranks);
    free_items(node->cores, node->core_count);
    free_items(node->devices, node->device_count);
}

/* Finds the rank a free core, or one whose owner can move to another (Kuhn's matching). */
// NOLINTNEXTLINE(misc-no-recursion): at most as deep as there are cores
static bool match(struct node *node, int rank, bool *tried)
{
    for (int displace = 0; displace <= 1; displace++) {
        for (unsigned i = 0; i < node->core_count; i++) {
            struct item *core = &node->cores[i];
            if (tried[i] || (core->owner != NOBODY) != displace ||
                !hwloc_bitmap_isset(core->takers, (unsigned)rank))
                continue;
            tried[i] = true;
            if (!displace || match(node, core->owner, tried)) {
                core->owner = rank;
                return true;
            }
        }
    }
    return false;
}

/* Returns whether the rank now has a core. */
static bool give_first_core(struct node *node, int rank)
{
    if (!node->ranks[rank].cores && node->cores_left) {
        bool *tried = must_alloc(node->core_count, sizeof *tried);
        node->ranks[rank].cores = match(node, rank, tried);
        node->cores_left -= node->ranks[rank].cores;
        free(tried);
    }
    return node->ranks[rank].cores > 0;
}

/* The taker that has the fewest cores, and at least `least`. */
static int poorest_taker(const struct node *node, const struct item *item, unsigned least)
{
    int best = NOBODY;
    for (int rank = NOBODY; (rank = hwloc_bitmap_next(item->takers, rank)) >= 0;)
        if (node->ranks[rank].cores >= least &&
            (best == NOBODY || node->ranks[rank].cores < node->ranks[best].cores))
            best = rank;
    return best;
}

/* Where cores are short, a rank that is a device's only hope comes before the others. */
static void give_first_cores(struct node *node)
{
    for (unsigned takers = 1; takers <= node->rank_count; takers++) {
        for (unsigned i = 0; i < node->device_count; i++) {
            const struct item *device = &node->devices[i];
            if (hwloc_bitmap_weight(device->takers) != (int)takers ||
                poorest_taker(node, device, 1) != NOBODY)
                continue;
            int rank = hwloc_bitmap_first(device->takers);
            while (rank >= 0 && !give_first_core(node, rank))
                rank = hwloc_bitmap_next(device->takers, rank);
        }
    }
    for (unsigned rank = 0; rank < node->rank_count; rank++)
        give_first_core(node, (int)rank);
}

/* The cores with the fewest takers go first, so that the others can even the shares out. */
static void give_other_cores(struct node *node)
{
    for (unsigned takers = 1; takers <= node->rank_count; takers++) {
        for (unsigned i = 0; i < node->core_count && node->cores_left; i++) {
            struct item *core = &node->cores[i];
            if (core->owner != NOBODY || hwloc_bitmap_weight(core->takers) != (int)takers)
                continue;
            core->owner = poorest_taker(node, core, 0);
            node->ranks[core->owner].cores++;
            node->cores_left--;
        }
    }
}

/* Sorts the owners of interchangeable items, which leaves each rank a run of neighbours. */
static void make_compact(struct item *items, unsigned count)
{
    for (struct item *a = items; a < items + count; a++) {
        for (struct item *b = a + 1; b < items + count; b++) {
            if ((unsigned)b->owner >= (unsigned)a->owner ||
                !hwloc_bitmap_isequal(a->takers, b->takers) ||
                (a->key && !hwloc_bitmap_isequal(a->cpus, b->cpus)))
                continue;
            const int owner = a->owner;
            a->owner = b->owner;
            b->owner = owner;
        }
    }
}

/* Lower is better. A lane needs a core, so a device is of most use to a rank with one to spare. */
static unsigned device_cost(const struct rank *rank, const struct item *device)
{
    const unsigned crowded = rank->devices >= rank->cores;
    const unsigned far = !hwloc_bitmap_intersects(rank->cpus, device->cpus);
    const unsigned straddles = !hwloc_bitmap_isincluded(rank->cpus, device->cpus);
    return crowded << 30 | far << 29 | rank->devices << 1 | straddles;
}

static void give_device(struct node *node, struct item *device)
{
    for (int rank = NOBODY; (rank = hwloc_bitmap_next(device->takers, rank)) >= 0;)
        if (node->ranks[rank].cores &&
            (device->owner == NOBODY || device_cost(&node->ranks[rank], device) <
                                            device_cost(&node->ranks[device->owner], device)))
            device->owner = rank;
    if (device->owner != NOBODY)
        node->ranks[device->owner].devices++;
}

static void give_devices(struct node *node)
{
    for (unsigned takers = 1; takers <= node->rank_count; takers++)
        for (unsigned i = 0; i < node->device_count; i++)
            if (hwloc_bitmap_weight(node->devices[i].takers) == (int)takers)
                give_device(node, &node->devices[i]);
    make_compact(node->devices, node->device_count);
}

struct portion divide_node(hwloc_topology_t topology, Wire__View *const *views, unsigned count,
                           unsigned own)
{
    struct node node;
    node_init(&node, topology, views, count);
    struct portion portion = {parse_cpus(""), .node_cores = node.cores_left,
                              .counted = node.cores_left < node.core_count};
    give_first_cores(&node);
    give_other_cores(&node);
    make_compact(node.cores, node.core_count);
    for (const struct item *core = node.cores; core < node.cores + node.core_count; core++)
        if (core->owner != NOBODY)
            hwloc_bitmap_or(node.ranks[core->owner].cpus, node.ranks[core->owner].cpus, core->cpus);
    give_devices(&node);

    hwloc_bitmap_and(portion.cpus, node.ranks[own].cpus, node.ranks[own].allowed);
    for (size_t i = 0; i < views[own]->n_devices; i++)
        if (device_for(&node, views[own]->devices[i])->owner == (int)own)
            portion.devices |= UINT64_C(1) << i;
    node_fini(&node);
    return portion;
}
