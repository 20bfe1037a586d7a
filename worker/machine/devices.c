#include "worker/machine/devices.h"

#include "worker/machine/drivers.h"

#include <stdio.h>
#include <string.h>

struct search {
    struct devices *devices;
    const struct probe_report *report;
    const struct visibility *visibility;
    uint32_t confinement; /* ranks with different device files can each have a GPU 0 */
    const struct probed_device *taken[INVENTORY_MAX_DEVICES];
    unsigned taken_count;
};

static bool is_mig(const char *id)
{
    return strncmp(id, "MIG-", 4) == 0;
}

static bool has_vendor(const struct devices *devices, enum vendor vendor)
{
    for (unsigned i = 0; i < devices->count; i++)
        if (devices->list[i].vendor == vendor)
            return true;
    return false;
}

/* Adds a device that is known by its id alone. Returns NULL if there are too many. */
static struct device *add_named(struct search *search, enum vendor vendor, const char *id)
{
    if (search->devices->count == INVENTORY_MAX_DEVICES)
        return NULL;
    struct device *device = &search->devices->list[search->devices->count++];
    *device = (struct device){.name = "GPU", .vendor = vendor};
    snprintf(device->id, sizeof device->id, "%s", id);
    snprintf(device->key, sizeof device->key, "%d %s %x", vendor, id,
             id_number(id) >= 0 ? search->confinement : 0);
    return device;
}

static void add_probed(struct search *search, const struct probed_device *probed, const char *id)
{
    struct device *device = add_named(search, probed->vendor, id);
    if (!device)
        return;
    search->taken[search->taken_count++] = probed;
    snprintf(device->name, sizeof device->name, "%s", probed->name);
    snprintf(device->bus, sizeof device->bus, "%s", probed->bus);
    device->memory = probed->memory;
    /* The vendor's variable leaves a lane's first device in first place. */
    const bool first = is_mig(id) || (probed->native && !probed->address[0]);
    snprintf(device->selector, sizeof device->selector, "%u/%s/%s", first ? 0 : probed->twin,
             first ? "" : probed->address, probed->platform_name);
    if (!is_mig(id) && (probed->address[0] || probed->vendor == VENDOR_OTHER))
        snprintf(device->key, sizeof device->key, "%s %s", probed->bus, device->selector);
}

static bool seen_by_another_platform(const struct search *search, const struct probed_device *a)
{
    for (unsigned i = 0; i < search->taken_count; i++) {
        const struct probed_device *b = search->taken[i];
        if (a->platform == b->platform)
            continue;
        if (a->bus[0] && b->bus[0]     ? strcmp(a->bus, b->bus) == 0
            : a->uuid[0] && b->uuid[0] ? strcmp(a->uuid, b->uuid) == 0
                                       : (a->vendor != VENDOR_OTHER && a->vendor == b->vendor) ||
                                             strcmp(a->platform_name, b->platform_name) == 0)
            return true;
    }
    return false;
}

/* The start of a UUID is enough. */
static bool names_uuid(const char *id, const char *uuid)
{
    return strncmp(id, "GPU-", 4) == 0 && id[4] && strstr(uuid, id + 4) == uuid;
}

/* The id of a platform's device, number `position` of `shown`; NULL if it is not allowed. */
static const char *allowed_id(const struct id_list *allowed, const struct probed_device *device,
                              unsigned position, unsigned shown)
{
    for (unsigned i = 0; i < allowed->count; i++)
        if (names_uuid(allowed->ids[i], device->uuid))
            return allowed->ids[i];
    if (shown <= allowed->count && device->native)
        return allowed->ids[position];
    /* This driver ignores the variable, and shows the devices under their own numbers. */
    for (unsigned i = 0; i < allowed->count; i++)
        if (id_number(allowed->ids[i]) == (int)position)
            return allowed->ids[i];
    return NULL;
}

/* HIP obeys CUDA's variable if it has none of its own, and users rely on that. */
static const struct id_list *allowed_for(const struct visibility *visibility, enum vendor vendor)
{
    const struct id_list *own = &visibility->allowed[vendor];
    return vendor == VENDOR_AMD && !own->set ? &visibility->allowed[VENDOR_NVIDIA] : own;
}

/* How many of the devices before `end` are of the platform and vendor of `device`. */
static unsigned count_alike(const struct probe_report *report, const struct probed_device *device,
                            unsigned end)
{
    unsigned count = 0;
    for (unsigned i = 0; i < end; i++)
        count += report->devices[i].platform == device->platform &&
                 report->devices[i].vendor == device->vendor;
    return count;
}

static bool has_native_driver(const struct probe_report *report, enum vendor vendor)
{
    for (unsigned i = 0; i < report->count; i++)
        if (report->devices[i].vendor == vendor && report->devices[i].native)
            return true;
    return false;
}

static void consider(struct search *search, unsigned index)
{
    const struct probe_report *report = search->report;
    const struct probed_device *device = &report->devices[index];
    if (seen_by_another_platform(search, device))
        return;
    const bool other = device->vendor == VENDOR_OTHER;
    const struct id_list *allowed = other ? NULL : allowed_for(search->visibility, device->vendor);
    const unsigned position = count_alike(report, device, index);
    if (!allowed || !allowed->set) {
        char id[16];
        snprintf(id, sizeof id, "%u", other ? search->devices->count : position);
        add_probed(search, device, id);
        return;
    }
    /* The variable's numbers are those of the vendor's own driver. */
    if (!device->native && has_native_driver(report, device->vendor))
        return;
    const unsigned shown = count_alike(report, device, report->count);
    const char *id = allowed_id(allowed, device, position, shown);
    if (id)
        add_probed(search, device, id);
    /* A process is shown only the first of its MIG instances. */
    for (unsigned i = shown; id && position + 1 == shown && i < allowed->count; i++)
        if (is_mig(allowed->ids[i]))
            add_probed(search, device, allowed->ids[i]);
}

/* Whose variable names GPUs that OpenCL did not show. Slurm sets them all for any GPU, so only one
 * counts: that of the driver in the kernel, or else the first. */
static enum vendor naming_vendor(const struct visibility *visibility)
{
    enum vendor first = VENDOR_OTHER;
    for (enum vendor vendor = 0; vendor < VENDOR_OTHER; vendor++) {
        if (visibility->allowed[vendor].set && drivers_in_kernel(vendor))
            return vendor;
        if (visibility->allowed[vendor].set && first == VENDOR_OTHER)
            first = vendor;
    }
    return first;
}

static void add_the_named(struct search *search)
{
    const enum vendor vendor = naming_vendor(search->visibility);
    if (vendor == VENDOR_OTHER)
        return;
    const struct id_list *named = &search->visibility->allowed[vendor];
    for (enum vendor other = 0; other < VENDOR_OTHER; other++)
        if (has_vendor(search->devices, other) &&
            id_list_equal(named, allowed_for(search->visibility, other)))
            return;
    for (unsigned i = 0; i < named->count; i++)
        add_named(search, vendor, named->ids[i]);
}

/* A lane's id also goes into another vendor's variable, unless that could name another device: the
 * vendor may have been a guess, and scripts read CUDA's variable whatever the GPU. */
static unsigned variables_for(const struct search *search, enum vendor own)
{
    unsigned variables = 0;
    for (enum vendor vendor = 0; vendor < VENDOR_OTHER; vendor++) {
        const struct id_list *allowed = &search->visibility->allowed[vendor];
        const bool same_pool =
            !allowed->set ||
            (own != VENDOR_OTHER && id_list_equal(allowed, allowed_for(search->visibility, own)));
        if (vendor == own || (same_pool && !has_vendor(search->devices, vendor)))
            variables |= 1U << vendor;
        else if (own == VENDOR_OTHER)
            return 0;
    }
    return variables;
}

static const char *why_none(const struct search *search, enum opencl_devices wanted)
{
    if (naming_vendor(search->visibility) != VENDOR_OTHER)
        return "the visibility variables allow no GPU";
    if (wanted == OPENCL_NONE)
        return "";
    return search->report->count ? DRIVERS_ONLY_CPUS : "the OpenCL drivers offer no device";
}

void devices_find(struct devices *devices, const struct probe_report *report,
                  const struct visibility *visibility, enum opencl_devices wanted)
{
    struct search search = {.devices = devices, .report = report, .visibility = visibility};
    devices->count = 0;
    if (report->count || naming_vendor(visibility) != VENDOR_OTHER)
        drivers_count_files(&search.confinement);
    /* Of two platforms that offer one GPU, the vendor's own is used. */
    for (int native = 1; native >= 0; native--)
        for (unsigned i = 0; i < report->count; i++)
            if (report->devices[i].native == native &&
                (wanted == OPENCL_ALL || !report->devices[i].cpu))
                consider(&search, i);
    add_the_named(&search);
    for (unsigned i = 0; i < devices->count; i++)
        devices->list[i].variables = variables_for(&search, devices->list[i].vendor);
    snprintf(devices->note, sizeof devices->note, "%s",
             report->note[0] || devices->count ? report->note : why_none(&search, wanted));
}
