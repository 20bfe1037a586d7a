/* OpenCL on a GPU lane. All of it is in this header, so that libinspan needs no OpenCL:
 *
 *     cc program.c $(pkg-config --cflags --libs inspan) -lOpenCL
 *
 * Call these from `setup` and `work_gpu`, on the thread that runs them. Names that end in an
 * underscore are private. */
#ifndef INSPAN_OPENCL_H
#define INSPAN_OPENCL_H

#include <inspan.h>

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct inspan_opencl {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
} inspan_opencl;

/* Each of these returns 0, or a code to return from `setup` or `work_gpu` as it is: the task's
 * message is already set. */

/* The lane's (first) device, with a context and an in-order queue. They are made on the first call
 * and belong to the executor: do not release them. */
static inline int inspan_opencl_get(inspan_task *task, inspan_opencl *opencl);

/* Builds `source` for the lane's device and gives its kernel `name`, for the caller to release.
 * The message of a failure has the compiler's log. `options` may be NULL. */
static inline int inspan_opencl_build(inspan_task *task, const char *source, const char *options,
                                      const char *name, cl_kernel *kernel);

/* Turns the status of an OpenCL call into a failure that names `action`. A status that means that
 * the device is lost or out of resources retires the lane; any other fails the package. */
static inline int inspan_opencl_check(inspan_task *task, cl_int status, const char *action);

/* ---- Which device is which. Workers name devices with this same code. ---- */

/* "N/ADDRESS/PLATFORM": the Nth device, from 0, of those of that platform with that address. */
#define INSPAN_OPENCL_VARIABLE_ "INSPAN_OPENCL_DEVICE"
#define INSPAN_OPENCL_MOST_ 64 /* platforms, or devices of one platform */

typedef cl_int(CL_API_CALL *inspan_opencl_info_)(cl_device_id, cl_device_info, size_t, void *,
                                                 size_t *);

/* Each is "" if the driver does not say. */
typedef struct inspan_opencl_identity_ {
    char bus[24];
    char uuid[40];
} inspan_opencl_identity_;

/* Domain, bus, device and function. The numbers are those of CL/cl_ext.h, where it is recent. */
static inline bool inspan_opencl_pci_(inspan_opencl_info_ info, cl_device_id device, cl_uint pci[4])
{
    const cl_device_info khr_bus_info = 0x410F, amd_topology = 0x4037;
    const cl_device_info nv_bus = 0x4008, nv_slot = 0x4009, nv_domain = 0x400A;
    if (info(device, khr_bus_info, 4 * sizeof *pci, pci, NULL) == CL_SUCCESS)
        return true;
    struct {
        cl_uint type;
        cl_uchar unused[17], bus, device, function;
    } amd;
    pci[0] = 0;
    if (info(device, amd_topology, sizeof amd, &amd, NULL) == CL_SUCCESS && amd.type == 1) {
        pci[1] = amd.bus;
        pci[2] = amd.device;
        pci[3] = amd.function;
        return true;
    }
    cl_uint slot;
    if (info(device, nv_bus, sizeof *pci, &pci[1], NULL) != CL_SUCCESS ||
        info(device, nv_slot, sizeof slot, &slot, NULL) != CL_SUCCESS)
        return false;
    info(device, nv_domain, sizeof *pci, &pci[0], NULL);
    pci[2] = slot >> 3;
    pci[3] = slot & 7;
    return true;
}

static inline inspan_opencl_identity_ inspan_opencl_identify_(inspan_opencl_info_ info,
                                                              cl_device_id device)
{
    const cl_device_info khr_uuid = 0x106A;
    inspan_opencl_identity_ identity = {"", ""};
    cl_uint pci[4];
    if (inspan_opencl_pci_(info, device, pci))
        snprintf(identity.bus, sizeof identity.bus, "%04x:%02x:%02x.%x", pci[0], pci[1] & 0xff,
                 pci[2] & 0x1f, pci[3] & 7);
    const cl_uchar none[16] = {0};
    cl_uchar uuid[16];
    if (info(device, khr_uuid, sizeof uuid, uuid, NULL) != CL_SUCCESS ||
        memcmp(uuid, none, sizeof uuid) == 0)
        return identity;
    for (size_t i = 0, used = 0; i < sizeof uuid; i++)
        used += (size_t)snprintf(identity.uuid + used, sizeof identity.uuid - used, "%s%02x",
                                 i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
    return identity;
}

/* The UUID comes first, because the parts of a divided GPU share a bus address. */
static inline const char *inspan_opencl_address_(const inspan_opencl_identity_ *identity)
{
    return identity->uuid[0] ? identity->uuid : identity->bus;
}

/* ---- Implementation ---- */

/* Weak, so that all of a program's translation units share one. */
extern inspan_opencl inspan_opencl_process_;
__attribute__((weak)) inspan_opencl inspan_opencl_process_;

static inline const char *inspan_opencl_status_name_(cl_int status)
{
#define INSPAN_OPENCL_NAME_(name)                                                                  \
    {                                                                                              \
        name, #name                                                                                \
    }
    static const struct {
        cl_int status;
        const char *name;
    } names[] = {
        INSPAN_OPENCL_NAME_(CL_DEVICE_NOT_FOUND),
        INSPAN_OPENCL_NAME_(CL_DEVICE_NOT_AVAILABLE),
        INSPAN_OPENCL_NAME_(CL_COMPILER_NOT_AVAILABLE),
        INSPAN_OPENCL_NAME_(CL_MEM_OBJECT_ALLOCATION_FAILURE),
        INSPAN_OPENCL_NAME_(CL_OUT_OF_RESOURCES),
        INSPAN_OPENCL_NAME_(CL_OUT_OF_HOST_MEMORY),
        INSPAN_OPENCL_NAME_(CL_BUILD_PROGRAM_FAILURE),
        INSPAN_OPENCL_NAME_(CL_INVALID_VALUE),
        INSPAN_OPENCL_NAME_(CL_INVALID_COMMAND_QUEUE),
        INSPAN_OPENCL_NAME_(CL_INVALID_MEM_OBJECT),
        INSPAN_OPENCL_NAME_(CL_INVALID_BUILD_OPTIONS),
        INSPAN_OPENCL_NAME_(CL_INVALID_KERNEL_NAME),
        INSPAN_OPENCL_NAME_(CL_INVALID_ARG_INDEX),
        INSPAN_OPENCL_NAME_(CL_INVALID_ARG_VALUE),
        INSPAN_OPENCL_NAME_(CL_INVALID_ARG_SIZE),
        INSPAN_OPENCL_NAME_(CL_INVALID_KERNEL_ARGS),
        INSPAN_OPENCL_NAME_(CL_INVALID_WORK_GROUP_SIZE),
        INSPAN_OPENCL_NAME_(CL_INVALID_BUFFER_SIZE),
        INSPAN_OPENCL_NAME_(CL_INVALID_GLOBAL_WORK_SIZE),
    };
#undef INSPAN_OPENCL_NAME_
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].status == status)
            return names[i].name;
    return "an OpenCL error";
}

static inline int inspan_opencl_check(inspan_task *task, cl_int status, const char *action)
{
    if (status == CL_SUCCESS)
        return 0;
    const char *name = inspan_opencl_status_name_(status);
    const bool lost = status == CL_DEVICE_NOT_FOUND || status == CL_DEVICE_NOT_AVAILABLE ||
                      status == CL_OUT_OF_RESOURCES;
    const int code = lost ? inspan_fail_device(task, "%s: %s (%d)", action, name, (int)status)
                          : inspan_fail(task, "%s: %s (%d)", action, name, (int)status);
    return code ? code : INSPAN_EFAILED;
}

/* A driver that obeys a visibility variable shows only the lane's devices. If that leaves fewer
 * than `ordinal` asks for, the first is the one. */
static inline cl_device_id inspan_opencl_search_(cl_platform_id platform, const char *wanted,
                                                 unsigned long ordinal)
{
    char name[256] = "";
    cl_device_id devices[INSPAN_OPENCL_MOST_], found = NULL;
    cl_uint count = 0;
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name - 1, name, NULL);
    const char *slash = strchr(wanted + 1, '/');
    if (!slash || strcmp(slash + 1, name) != 0 ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, INSPAN_OPENCL_MOST_, devices, &count))
        return NULL;
    for (cl_uint i = 0; i < count && i < INSPAN_OPENCL_MOST_; i++) {
        const inspan_opencl_identity_ identity =
            inspan_opencl_identify_(clGetDeviceInfo, devices[i]);
        const size_t length = (size_t)(slash - wanted - 1);
        const char *address = inspan_opencl_address_(&identity);
        if (length && (strlen(address) != length || memcmp(address, wanted + 1, length) != 0))
            continue;
        if (ordinal-- == 0)
            return devices[i];
        if (!found)
            found = devices[i];
    }
    return found;
}

static inline bool inspan_opencl_find_(const char *selector, inspan_opencl *opencl)
{
    char *wanted;
    const unsigned long ordinal = strtoul(selector, &wanted, 10);
    cl_platform_id platforms[INSPAN_OPENCL_MOST_];
    cl_uint count = 0;
    if (*wanted != '/' || clGetPlatformIDs(INSPAN_OPENCL_MOST_, platforms, &count) != CL_SUCCESS)
        return false;
    for (cl_uint i = 0; i < count && i < INSPAN_OPENCL_MOST_ && !opencl->device; i++) {
        opencl->platform = platforms[i];
        opencl->device = inspan_opencl_search_(platforms[i], wanted, ordinal);
    }
    return opencl->device != NULL;
}

static inline cl_int inspan_opencl_open_(inspan_opencl *opencl)
{
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)opencl->platform, 0};
    cl_int status;
    opencl->context = clCreateContext(properties, 1, &opencl->device, NULL, NULL, &status);
    if (status != CL_SUCCESS)
        return status;
        /* Its successor is missing from OpenCL 1.2 drivers. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    opencl->queue = clCreateCommandQueue(opencl->context, opencl->device, 0, &status);
#pragma GCC diagnostic pop
    if (status != CL_SUCCESS)
        clReleaseContext(opencl->context);
    return status;
}

static inline int inspan_opencl_start_(inspan_task *task)
{
    const char *selector = getenv(INSPAN_OPENCL_VARIABLE_);
    if (!selector)
        return inspan_fail(task, inspan_task_gpus(task)
                                     ? "this lane's GPU has no OpenCL driver; see `inspan workers`"
                                     : "OpenCL was asked for on a CPU lane");
    inspan_opencl opencl = {NULL, NULL, NULL, NULL};
    /* The job's own environment can be the cause, so the device stays in service. */
    if (!inspan_opencl_find_(selector, &opencl))
        return inspan_fail(task, "cannot find the OpenCL device '%s' that the worker saw",
                           selector);
    const cl_int status = inspan_opencl_open_(&opencl);
    if (status == CL_SUCCESS)
        inspan_opencl_process_ = opencl;
    return inspan_opencl_check(task, status, "cannot open the OpenCL device");
}

static inline int inspan_opencl_get(inspan_task *task, inspan_opencl *opencl)
{
    const int code = inspan_opencl_process_.queue ? 0 : inspan_opencl_start_(task);
    *opencl = inspan_opencl_process_;
    return code;
}

static inline int inspan_opencl_fail_build_(inspan_task *task, cl_program program, const char *name)
{
    cl_device_id device = inspan_opencl_process_.device;
    size_t size = 0;
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = (char *)calloc(size + 1, 1);
    if (log)
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    const int code = inspan_fail(task, "cannot compile the OpenCL kernel '%s': %s", name,
                                 log && log[0] ? log : "the compiler left no log");
    free(log);
    return code;
}

static inline int inspan_opencl_build(inspan_task *task, const char *source, const char *options,
                                      const char *name, cl_kernel *kernel)
{
    *kernel = NULL;
    inspan_opencl opencl;
    int code = inspan_opencl_get(task, &opencl);
    if (code)
        return code;
    char action[160];
    snprintf(action, sizeof action, "cannot build the OpenCL kernel '%.120s'", name);
    cl_int status;
    cl_program program = clCreateProgramWithSource(opencl.context, 1, &source, NULL, &status);
    if (status != CL_SUCCESS)
        return inspan_opencl_check(task, status, action);
    status = clBuildProgram(program, 1, &opencl.device, options, NULL, NULL);
    if (status == CL_SUCCESS)
        *kernel = clCreateKernel(program, name, &status);
    code = status == CL_BUILD_PROGRAM_FAILURE ? inspan_opencl_fail_build_(task, program, name)
                                              : inspan_opencl_check(task, status, action);
    clReleaseProgram(program);
    return code;
}

#ifdef __cplusplus
}
#endif

#endif
