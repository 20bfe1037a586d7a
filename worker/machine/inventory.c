#include "common/alloc.h"
#include "common/error.h"
#include "topology/locality.h"
#include "topology/plugins.h"
#include "worker/machine/machine.h"

#include <stdlib.h>

struct inventory *inventory_begin(enum opencl_devices opencl)
{
    struct inventory *inventory = must_alloc(1, sizeof *inventory);
    inventory->wanted = opencl;
    plugins_avoid();
    visibility_read(&inventory->visibility);
    probe_start(&inventory->probe, opencl, &inventory->visibility);
    return inventory;
}

/* All of the machine's, if the device's place is not known. */
static hwloc_const_cpuset_t cpus_near(hwloc_topology_t topology, const struct device *device)
{
    hwloc_obj_t pci =
        device->bus[0] ? hwloc_get_pcidev_by_busidstring(topology, device->bus) : NULL;
    return pci ? hwloc_get_non_io_ancestor_obj(topology, pci)->cpuset
               : hwloc_topology_get_topology_cpuset(topology);
}

static struct slice pack_view(struct inventory *inventory)
{
    Wire__ViewDevice devices[INVENTORY_MAX_DEVICES];
    Wire__ViewDevice *list[INVENTORY_MAX_DEVICES];
    Wire__View view = WIRE__VIEW__INIT;
    view.cpus = advert_format_cpus(inventory->allocation.cpus);
    view.most_cores = inventory->allocation.most_cores;
    view.devices = list;
    const unsigned count = inventory->seen.count;
    view.n_devices = count;
    for (unsigned i = 0; i < count; i++) {
        struct device *device = &inventory->seen.list[i];
        list[i] = &devices[i];
        wire__view_device__init(&devices[i]);
        devices[i].key = device->key;
        devices[i].near = advert_format_cpus(cpus_near(inventory->topology, device));
    }
    const struct slice packed = slice_alloc(wire__view__get_packed_size(&view));
    must(packed.blob);
    wire__view__pack(&view, packed.data);
    for (unsigned i = 0; i < count; i++)
        free(devices[i].near);
    free(view.cpus);
    return packed;
}

int inventory_view(struct inventory *inventory, struct slice *view, inspan_error *error)
{
    probe_finish(&inventory->probe);
    devices_find(&inventory->seen, &inventory->probe.report, &inventory->visibility,
                 inventory->wanted);
    bool with_pci = false;
    for (unsigned i = 0; i < inventory->seen.count; i++)
        with_pci |= inventory->seen.list[i].bus[0] != '\0';
    const int code = locality_load(&inventory->topology, with_pci, error);
    if (code)
        return code;
    allocation_init(&inventory->allocation, inventory->topology);
    *view = pack_view(inventory);
    return 0;
}

static void own_cores(struct inventory *inventory)
{
    hwloc_const_cpuset_t cpus = inventory->portion.cpus;
    inventory->cores = must_alloc((size_t)hwloc_bitmap_weight(cpus) + 1, sizeof(struct core));
    for (hwloc_obj_t pu = NULL; (pu = locality_next_core(inventory->topology, cpus, pu));) {
        struct core *core = &inventory->cores[inventory->core_count++];
        for (enum level level = 0; level < LEVEL_NODE; level++)
            core->objects[level] = locality_object(pu, level);
    }
}

/* Its home is the last core near it that is no other's, since CPU lanes fill from the first. */
static void own_device(struct inventory *inventory, struct device *device)
{
    const uint64_t bit = DEVICE_BIT(inventory->device_count);
    inventory->devices[inventory->device_count++].device = device;
    hwloc_const_cpuset_t near = cpus_near(inventory->topology, device);
    struct core *home = NULL;
    for (unsigned i = 0; i < inventory->core_count; i++) {
        struct core *core = &inventory->cores[i];
        if (!hwloc_bitmap_intersects(near, core->objects[LEVEL_CORE]->cpuset))
            continue;
        core->near |= bit;
        if (!core->home)
            home = core;
    }
    if (home && !hwloc_bitmap_isincluded(inventory->portion.cpus, near))
        home->home = bit;
}

uint64_t inventory_part(const struct inventory *inventory, uint64_t memory)
{
    return inventory->core_count ? memory * inventory->core_count / inventory->portion.node_cores
                                 : 0;
}

static void take_portion(struct inventory *inventory, Wire__View *const *views, unsigned count,
                         unsigned own)
{
    inventory->portion = divide_node(inventory->topology, views, count, own);
    own_cores(inventory);
    for (unsigned i = 0; i < inventory->seen.count; i++)
        if (inventory->portion.devices & DEVICE_BIT(i))
            own_device(inventory, &inventory->seen.list[i]);
    inventory->memory = inventory_part(inventory, inventory->allocation.memory);
    for (unsigned rank = 0; rank < count; rank++)
        inventory->hides_gpus |= views[rank]->n_devices > 0;
    for (enum vendor vendor = 0; vendor < VENDOR_OTHER; vendor++)
        inventory->hides_gpus |= inventory->visibility.allowed[vendor].set;
}

int inventory_settle(struct inventory *inventory, const struct slice *views, unsigned count,
                     unsigned own, inspan_error *error)
{
    Wire__View **unpacked = must_alloc(count, sizeof(Wire__View *));
    int code = 0;
    for (unsigned i = 0; i < count && !code; i++) {
        unpacked[i] = wire__view__unpack(NULL, views[i].size, views[i].data);
        if (!unpacked[i] || unpacked[i]->n_devices > INVENTORY_MAX_DEVICES)
            code = error_set(error, INSPAN_EPROTOCOL,
                             "cannot read what another rank sees of this node; "
                             "do all ranks run the same inspand?");
    }
    if (!code) {
        take_portion(inventory, unpacked, count, own);
        code = advert_init(inventory, error);
    }
    for (unsigned i = 0; i < count && unpacked[i]; i++)
        wire__view__free_unpacked(unpacked[i], NULL);
    free(unpacked);
    return code;
}

void inventory_destroy(struct inventory *inventory)
{
    if (!inventory)
        return;
    probe_stop(&inventory->probe);
    advert_fini(inventory);
    for (unsigned i = 0; i < inventory->device_count; i++)
        free(inventory->devices[i].fault);
    free(inventory->cores);
    hwloc_bitmap_free(inventory->portion.cpus);
    allocation_fini(&inventory->allocation);
    if (inventory->topology)
        hwloc_topology_destroy(inventory->topology);
    free(inventory);
}
