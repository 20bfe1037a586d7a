#include "common/alloc.h"
#include "common/text.h"
#include "common/util.h"
#include "worker/machine/machine.h"

#include <stdlib.h>

#define NO_ROOM UINT64_MAX

/* Which free cores a search may use. */
struct filter {
    uint64_t near;     /* only those near one of these devices, if there are any */
    uint64_t not_home; /* and not those kept for these */
};

static unsigned devices_needed(const struct needs *needs)
{
    return needs->milli_gpus / MILLI + (needs->milli_gpus % MILLI != 0);
}

static unsigned milli_of_each(const struct needs *needs)
{
    return MIN(needs->milli_gpus, MILLI);
}

static bool in_service(const struct inventory *inventory, unsigned device, uint64_t avoid)
{
    return !inventory->devices[device].fault && !(avoid & DEVICE_BIT(device));
}

static bool share_level(const struct core *a, const struct core *b, enum level level)
{
    return level >= LEVEL_NODE || a->objects[level] == b->objects[level];
}

static bool admits(struct filter filter, const struct core *core)
{
    return !core->holder && (!filter.near || (core->near & filter.near)) &&
           !(core->home & filter.not_home);
}

/* A boundary between NUMA nodes costs more than any number between sockets, and so on down. */
static uint64_t boundary_cost(const struct core *a, const struct core *b)
{
    uint64_t cost = 0;
    for (enum level level = LEVEL_NUMA; level >= LEVEL_L1; level--)
        cost = cost << 12 | !share_level(a, b, level);
    return cost;
}

/* The cost of the admitted cores from `first` on, as many as are needed. */
static uint64_t run_cost(const struct inventory *inventory, const struct needs *needs,
                         struct filter filter, const struct core *first)
{
    const struct core *end = inventory->cores + inventory->core_count;
    const struct core *last = first;
    uint64_t cost = 0;
    unsigned count = 1;
    for (const struct core *core = first + 1; core < end && count < needs->cores; core++) {
        if (!admits(filter, core) || !share_level(first, core, needs->within))
            continue;
        cost += boundary_cost(last, core);
        last = core;
        count++;
    }
    return count == needs->cores ? cost : NO_ROOM;
}

/* Where the first of the cheapest runs starts, or NULL. */
static struct core *find_run(const struct inventory *inventory, const struct needs *needs,
                             struct filter filter)
{
    struct core *best = NULL;
    uint64_t least = NO_ROOM;
    for (unsigned i = 0; i < inventory->core_count && least > 0; i++) {
        struct core *first = &inventory->cores[i];
        const uint64_t cost =
            admits(filter, first) ? run_cost(inventory, needs, filter, first) : NO_ROOM;
        if (cost < least) {
            least = cost;
            best = first;
        }
    }
    return best;
}

static bool take_run(struct placement *placement, struct filter filter)
{
    const struct needs *needs = &placement->needs;
    struct core *first = find_run(placement->inventory, needs, filter);
    unsigned count = 0;
    for (struct core *core = first; core && count < needs->cores; core++) {
        if (admits(filter, core) && share_level(first, core, needs->within)) {
            core->holder = placement;
            count++;
        }
    }
    return first != NULL;
}

/* Each preference is given up in turn, so that none ever costs a lane. */
static bool take_cores(struct placement *placement)
{
    const uint64_t own = placement->devices;
    uint64_t idle = 0;
    for (unsigned i = 0; i < placement->inventory->device_count; i++)
        if (in_service(placement->inventory, i, own) &&
            !placement->inventory->devices[i].used_milli)
            idle |= DEVICE_BIT(i);
    /* A core kept for a device is not worth splitting a wider lane for. */
    const uint64_t not_home = placement->needs.cores == 1 ? idle : 0;
    return take_run(placement, (struct filter){own, not_home}) ||
           take_run(placement, (struct filter){own, 0}) || take_run(placement, (struct filter){0});
}

/* The devices that are near the same cores as this one. */
static uint64_t neighbours(const struct inventory *inventory, unsigned device)
{
    uint64_t same = UINT64_MAX;
    for (unsigned i = 0; i < inventory->core_count; i++) {
        const uint64_t near = inventory->cores[i].near;
        same &= near & DEVICE_BIT(device) ? near : ~near;
    }
    return same;
}

/* The lowest `count` bits of `set`, or none if it has too few. */
static uint64_t lowest_bits(uint64_t set, unsigned count)
{
    uint64_t rest = set;
    for (; count > 0 && rest; count--)
        rest &= rest - 1;
    return count ? 0 : set & ~rest;
}

/* Best is the fullest device, so that others stay whole; then neighbours with free cores near. */
static uint64_t choose_devices(const struct inventory *inventory, const struct needs *needs,
                               uint64_t avoid)
{
    uint64_t roomy = 0;
    for (unsigned i = 0; i < inventory->device_count; i++)
        if (in_service(inventory, i, avoid) &&
            inventory->devices[i].used_milli + milli_of_each(needs) <= MILLI)
            roomy |= DEVICE_BIT(i);
    uint64_t best = lowest_bits(roomy, devices_needed(needs));
    unsigned best_score = 0;
    for (unsigned i = 0; i < inventory->device_count; i++) {
        const uint64_t from_here = roomy & ~(DEVICE_BIT(i) - 1);
        const uint64_t set =
            lowest_bits(from_here & neighbours(inventory, i), devices_needed(needs));
        if (!(set & DEVICE_BIT(i)))
            continue;
        const unsigned score = 1 + 2 * inventory->devices[i].used_milli +
                               (find_run(inventory, needs, (struct filter){set}) != NULL);
        if (score > best_score) {
            best_score = score;
            best = set;
        }
    }
    return best;
}

struct placement *placement_take(struct inventory *inventory, const struct needs *needs,
                                 uint64_t avoid)
{
    const uint64_t devices = needs->milli_gpus ? choose_devices(inventory, needs, avoid) : 0;
    if ((needs->milli_gpus && !devices) ||
        needs->memory > inventory->memory - inventory->memory_used)
        return NULL;
    struct placement *placement = must_alloc(1, sizeof *placement);
    *placement = (struct placement){inventory, *needs, devices};
    if (!needs->per_node && !take_cores(placement)) {
        free(placement);
        return NULL;
    }
    inventory->memory_used += needs->memory;
    for (unsigned i = 0; i < inventory->device_count; i++)
        if (devices & DEVICE_BIT(i))
            inventory->devices[i].used_milli += milli_of_each(needs);
    return placement;
}

void placement_release(struct placement *placement)
{
    if (!placement)
        return;
    struct inventory *inventory = placement->inventory;
    for (unsigned i = 0; i < inventory->core_count; i++)
        if (inventory->cores[i].holder == placement)
            inventory->cores[i].holder = NULL;
    for (unsigned i = 0; i < inventory->device_count; i++)
        if (placement->devices & DEVICE_BIT(i))
            inventory->devices[i].used_milli -= milli_of_each(&placement->needs);
    inventory->memory_used -= placement->needs.memory;
    free(placement);
}

unsigned placement_capacity(const struct inventory *inventory, const struct needs *needs,
                            uint64_t avoid)
{
    const Wire__Advert *advert = &inventory->messages.advert;
    uint64_t lanes = needs->per_node;
    for (size_t i = 0; i < advert->n_groups && !needs->per_node; i++)
        if (advert->groups[i]->level == MIN(needs->within, LEVEL_NODE))
            lanes += advert->groups[i]->cores / needs->cores;
    if (needs->memory)
        lanes = MIN(lanes, inventory->memory / needs->memory);
    if (needs->milli_gpus) {
        unsigned usable = 0;
        for (unsigned i = 0; i < inventory->device_count; i++)
            usable += in_service(inventory, i, avoid);
        const unsigned by_devices = usable / devices_needed(needs) * (MILLI / milli_of_each(needs));
        lanes = MIN(lanes, by_devices);
    }
    return (unsigned)lanes;
}

uint64_t placement_devices(const struct placement *placement)
{
    return placement->devices;
}

void placement_retire_devices(const struct placement *placement, const char *fault)
{
    char printable[512];
    text_printable(printable, sizeof printable, fault && fault[0] ? fault : "it failed");
    for (unsigned i = 0; i < placement->inventory->device_count; i++)
        if ((placement->devices & DEVICE_BIT(i)) && !placement->inventory->devices[i].fault)
            placement->inventory->devices[i].fault = must_strdup(printable);
}

unsigned placement_numa(const struct placement *placement)
{
    const struct core *core = placement->inventory->cores;
    while (core->holder != placement && !placement->needs.per_node)
        core++;
    return core->objects[LEVEL_NUMA]->os_index;
}

hwloc_cpuset_t placement_cpus(const struct placement *placement)
{
    const struct inventory *inventory = placement->inventory;
    if (placement->needs.per_node)
        return must(hwloc_bitmap_dup(inventory->allocation.cpus));
    const enum level unit = MIN(placement->needs.within, LEVEL_CORE);
    hwloc_cpuset_t cpus = must(hwloc_bitmap_alloc());
    for (unsigned i = 0; i < inventory->core_count; i++)
        if (inventory->cores[i].holder == placement)
            hwloc_bitmap_or(cpus, cpus, inventory->cores[i].objects[unit]->cpuset);
    hwloc_bitmap_and(cpus, cpus, inventory->portion.cpus);
    return cpus;
}

void placement_bind(const struct placement *placement, pid_t pid)
{
    /* Two allocations that are each given only a count would pin their lanes to the same cores. */
    if (placement->inventory->portion.counted)
        return;
    hwloc_cpuset_t cpus = placement_cpus(placement);
    hwloc_set_proc_cpubind(placement->inventory->topology, pid, cpus, 0);
    hwloc_bitmap_free(cpus);
}

void placement_bind_memory(const struct inventory *inventory, unsigned numa, void *data,
                           size_t size)
{
    /* Without HWLOC_MEMBIND_STRICT this is a preference, which a full node does not fail. */
    hwloc_obj_t node = hwloc_get_numanode_obj_by_os_index(inventory->topology, numa);
    if (node)
        hwloc_set_area_membind(inventory->topology, data, size, node->nodeset, HWLOC_MEMBIND_BIND,
                               HWLOC_MEMBIND_BYNODESET);
}
