/* The child that lists the OpenCL devices. It opens the ICD loader at run time, so that inspand
 * also starts on nodes that have none. */
#include "common/text.h"
#include "common/util.h"
#include "worker/machine/probe.h"

#include <inspan/opencl.h>

#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

struct loader {
    __typeof__(clGetPlatformIDs) *platforms;
    __typeof__(clGetPlatformInfo) *platform_info;
    __typeof__(clGetDeviceIDs) *devices;
    __typeof__(clGetDeviceInfo) *device_info;
};

static const struct {
    cl_uint pci_id;
    const char *name;
} vendors[] = {
    [VENDOR_NVIDIA] = {0x10de, "NVIDIA"},
    [VENDOR_AMD] = {0x1002, "Advanced Micro Devices"},
    [VENDOR_INTEL] = {0x8086, "Intel"},
};

static bool open_loader(struct loader *cl)
{
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
    return library && (cl->platforms = dlsym(library, "clGetPlatformIDs")) &&
           (cl->platform_info = dlsym(library, "clGetPlatformInfo")) &&
           (cl->devices = dlsym(library, "clGetDeviceIDs")) &&
           (cl->device_info = dlsym(library, "clGetDeviceInfo"));
}

static void find_vendor(const struct loader *cl, cl_platform_id platform, cl_device_id id,
                        struct probed_device *device)
{
    char maker[256] = "";
    cl_uint pci_id = 0;
    cl_device_type type = 0;
    cl->platform_info(platform, CL_PLATFORM_VENDOR, sizeof maker - 1, maker, NULL);
    cl->device_info(id, CL_DEVICE_VENDOR_ID, sizeof pci_id, &pci_id, NULL);
    cl->device_info(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    device->cpu = !(type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR));
    device->vendor = VENDOR_OTHER;
    for (enum vendor vendor = 0; vendor < VENDOR_OTHER; vendor++) {
        if ((type & CL_DEVICE_TYPE_GPU) && pci_id == vendors[vendor].pci_id) {
            device->vendor = vendor;
            device->native = strstr(maker, vendors[vendor].name) != NULL;
        }
    }
}

static void describe(const struct loader *cl, cl_platform_id platform, cl_device_id id,
                     struct probed_device *device)
{
    char name[1024] = "";
    cl_ulong memory = 0;
    cl->device_info(id, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    cl->device_info(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory, &memory, NULL);
    cl->platform_info(platform, CL_PLATFORM_NAME, sizeof device->platform_name - 1,
                      device->platform_name, NULL);
    text_printable(device->name, sizeof device->name, name);
    device->memory = memory;
    const inspan_opencl_identity_ identity = inspan_opencl_identify_(cl->device_info, id);
    snprintf(device->bus, sizeof device->bus, "%s", identity.bus);
    snprintf(device->uuid, sizeof device->uuid, "%s", identity.uuid);
    snprintf(device->address, sizeof device->address, "%s", inspan_opencl_address_(&identity));
    find_vendor(cl, platform, id, device);
}

static void list_platform(const struct loader *cl, cl_platform_id platform, unsigned index,
                          struct probe_report *report)
{
    cl_device_id ids[INSPAN_OPENCL_MOST_];
    cl_uint count = 0;
    const cl_int status = cl->devices(platform, CL_DEVICE_TYPE_ALL, COUNT_OF(ids), ids, &count);
    if (status != CL_SUCCESS && status != CL_DEVICE_NOT_FOUND)
        snprintf(report->note, sizeof report->note, "an OpenCL driver cannot list devices: %s (%d)",
                 inspan_opencl_status_name_(status), status);
    if (status != CL_SUCCESS)
        return;
    struct probed_device *first = &report->devices[report->count];
    for (cl_uint i = 0; i < MIN(count, COUNT_OF(ids)) && report->count < INVENTORY_MAX_DEVICES;
         i++) {
        struct probed_device *device = &report->devices[report->count++];
        describe(cl, platform, ids[i], device);
        device->platform = index;
        for (const struct probed_device *other = first; other < device; other++)
            device->twin += !device->address[0] || strcmp(other->address, device->address) == 0;
    }
}

static void list_devices(struct probe_report *report)
{
    struct loader cl;
    if (!open_loader(&cl)) {
        snprintf(report->note, sizeof report->note, "no OpenCL loader: %s", dlerror());
        return;
    }
    cl_platform_id platforms[INSPAN_OPENCL_MOST_];
    cl_uint count = 0;
    if (cl.platforms(COUNT_OF(platforms), platforms, &count) != CL_SUCCESS || count == 0) {
        snprintf(report->note, sizeof report->note, "no OpenCL driver could be loaded");
        return;
    }
    for (cl_uint i = 0; i < MIN(count, COUNT_OF(platforms)); i++)
        list_platform(&cl, platforms[i], i, report);
}

void inventory_probe_main(int argc, char **argv)
{
    if (argc != 2 || strcmp(argv[1], PROBE_ARGUMENT) != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    struct probe_report report = {0};
    list_devices(&report);
    FILE *parent = fdopen(PROBE_FD, "w");
    /* Drivers also hang in their exit handlers. */
    _exit(parent && fwrite(&report, sizeof report, 1, parent) == 1 && fflush(parent) == 0 ? 0 : 1);
}
