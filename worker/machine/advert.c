/* What a worker tells the broker about its inventory. */
#include "common/alloc.h"
#include "topology/locality.h"
#include "topology/network.h"
#include "worker/machine/machine.h"

#include <stdlib.h>
#include <unistd.h>

char *advert_format_cpus(hwloc_const_cpuset_t cpus)
{
    char *list = NULL;
    hwloc_bitmap_list_asprintf(&list, cpus);
    return must(list);
}

static void on_group(void *user, const struct locality_group *found)
{
    Wire__Advert *advert = user;
    Wire__Group *group = must_alloc(1, sizeof *group);
    wire__group__init(group);
    group->level = found->level;
    group->object = must_strdup(found->object);
    group->cores = found->cores;
    group->cpus = advert_format_cpus(found->cpus);
    advert->groups[advert->n_groups++] = group;
}

static int add_groups(struct inventory *inventory, inspan_error *error)
{
    Wire__Advert *advert = &inventory->messages.advert;
    char nearest_switch[256];
    network_nearest_switch(nearest_switch, sizeof nearest_switch, getenv("SLURM_TOPOLOGY_ADDR"),
                           getenv("SLURM_TOPOLOGY_ADDR_PATTERN"));
    const struct locality_site site = {advert->host, nearest_switch};
    const size_t most = (size_t)hwloc_bitmap_weight(inventory->portion.cpus) * LEVEL_COUNT;
    advert->groups = must_alloc(most + 1, sizeof(Wire__Group *));
    int code = 0;
    for (enum level level = 0; level < LEVEL_COUNT && !code; level++)
        code = locality_groups(inventory->topology, &site, inventory->portion.cpus, level, on_group,
                               advert, error);
    return code;
}

int advert_init(struct inventory *inventory, inspan_error *error)
{
    struct messages *messages = &inventory->messages;
    Wire__Advert *advert = &messages->advert;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    wire__advert__init(advert);
    advert->pid = (uint32_t)getpid();
    advert->host = must_strdup(host);
    advert->cores = inventory->core_count;
    advert->memory = inventory->memory;
    advert->cpus = advert_format_cpus(inventory->portion.cpus);
    advert->device_note = inventory->seen.note;
    wire__heartbeat__init(&messages->heartbeat);
    advert->devices = messages->heartbeat.devices = messages->device_list;
    advert->n_devices = messages->heartbeat.n_devices = inventory->device_count;
    return add_groups(inventory, error);
}

void advert_fini(struct inventory *inventory)
{
    Wire__Advert *advert = &inventory->messages.advert;
    for (size_t i = 0; i < advert->n_groups; i++) {
        free(advert->groups[i]->object);
        free(advert->groups[i]->cpus);
        free(advert->groups[i]);
    }
    free(advert->groups);
    free(advert->host);
    free(advert->cpus);
}

static void describe_devices(struct inventory *inventory)
{
    for (unsigned i = 0; i < inventory->device_count; i++) {
        const struct owned_device *owned = &inventory->devices[i];
        Wire__Device *message = &inventory->messages.devices[i];
        wire__device__init(message);
        message->name = owned->device->name;
        message->id = owned->device->id;
        message->bus = owned->device->bus;
        message->memory = owned->device->memory;
        message->opencl = owned->device->selector[0] != '\0';
        message->used_milli = owned->used_milli;
        if (owned->fault)
            message->fault = owned->fault;
        inventory->messages.device_list[i] = message;
    }
}

Wire__Advert *inventory_advert(struct inventory *inventory)
{
    describe_devices(inventory);
    return &inventory->messages.advert;
}

Wire__Heartbeat *inventory_telemetry(struct inventory *inventory)
{
    Wire__Heartbeat *heartbeat = &inventory->messages.heartbeat;
    describe_devices(inventory);
    getloadavg(&heartbeat->load, 1);
    heartbeat->free_memory =
        inventory_part(inventory, allocation_free_memory(&inventory->allocation));
    return heartbeat;
}
