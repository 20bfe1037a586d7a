/* An OpenCL driver for GPUs that are not there. It lists them and gives contexts and queues.
 *
 * $STAND_IN_ICD has a word for each platform, such as "amd:12 mesa:12": its kind, and a digit for
 * the PCI bus of each GPU. A GPU has as many MiB of memory as that digit says.
 *
 *   nvidia, amd   obey the vendor's visibility variables, and have its way of giving a bus
 *   mesa          shows AMD's GPUs, whatever the variables say
 *   crash, hang   do so when they are loaded */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define MOST 8

struct _cl_device_id {
    const cl_icd_dispatch *dispatch;
    const char *kind;
    cl_uint bus;
};

struct _cl_platform_id {
    const cl_icd_dispatch *dispatch;
    char kind[16];
    cl_uint count;
    struct _cl_device_id devices[MOST];
};

static const cl_icd_dispatch dispatch;

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out)
{
    if (out && room < size)
        return CL_INVALID_VALUE;
    if (out)
        memcpy(out, value, size);
    if (size_out)
        *size_out = size;
    return CL_SUCCESS;
}

#define ANSWER(type, ...)                                                                          \
    answer((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, out, size_out)

static cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t room, void *out,
                            size_t *size_out)
{
    const char *text = platform->kind;
    if (name == CL_PLATFORM_EXTENSIONS)
        text = "cl_khr_icd";
    else if (name == CL_PLATFORM_VERSION)
        text = "OpenCL 1.2";
    else if (name == CL_PLATFORM_VENDOR && strcmp(text, "nvidia") == 0)
        text = "NVIDIA Corporation";
    else if (name == CL_PLATFORM_VENDOR && strcmp(text, "amd") == 0)
        text = "Advanced Micro Devices, Inc.";
    return answer(text, strlen(text) + 1, room, out, size_out);
}

static cl_int device_ids(cl_platform_id platform, cl_device_type type, cl_uint room,
                         cl_device_id *out, cl_uint *count_out)
{
    const cl_uint count = type & CL_DEVICE_TYPE_GPU ? platform->count : 0;
    for (cl_uint i = 0; i < count && i < room; i++)
        out[i] = &platform->devices[i];
    if (count_out)
        *count_out = count;
    return count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *out,
                          size_t *size_out)
{
    const bool nvidia = strcmp(device->kind, "nvidia") == 0;
    const bool amd = strcmp(device->kind, "amd") == 0;
    switch (name) {
    case CL_DEVICE_NAME:
        return answer("Stand-in GPU", sizeof "Stand-in GPU", room, out, size_out);
    case CL_DEVICE_TYPE:
        return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_VENDOR_ID:
        return ANSWER(cl_uint, nvidia ? 0x10de : 0x1002);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
        return ANSWER(cl_ulong, (cl_ulong)device->bus << 20);
    case 0x106A: /* CL_DEVICE_UUID_KHR */
        return nvidia ? ANSWER(cl_uchar, (cl_uchar)device->bus, [15] = 0) : CL_INVALID_VALUE;
    case 0x4008: /* CL_DEVICE_PCI_BUS_ID_NV */
        return nvidia ? ANSWER(cl_uint, device->bus) : CL_INVALID_VALUE;
    case 0x4009: /* CL_DEVICE_PCI_SLOT_ID_NV */
        return nvidia ? ANSWER(cl_uint, 0) : CL_INVALID_VALUE;
    case 0x4037: /* CL_DEVICE_TOPOLOGY_AMD */
        return amd ? ANSWER(cl_uchar, 1, [21] = (cl_uchar)device->bus, 0, 0) : CL_INVALID_VALUE;
    case 0x410F: /* CL_DEVICE_PCI_BUS_INFO_KHR */
        return !nvidia && !amd ? ANSWER(cl_uint, 0, device->bus, 0, 0) : CL_INVALID_VALUE;
    default:
        return CL_INVALID_VALUE;
    }
}

/* The loader needs no more of a context or a queue than that it starts with the table. */
static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *user, cl_int *status)
{
    *status = CL_SUCCESS;
    return (cl_context)devices[0];
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *status)
{
    *status = CL_SUCCESS;
    return (cl_command_queue)device;
}

static const cl_icd_dispatch dispatch = {
    .clGetPlatformInfo = platform_info,
    .clGetDeviceIDs = device_ids,
    .clGetDeviceInfo = device_info,
    .clCreateContext = create_context,
    .clCreateCommandQueue = create_queue,
};

/* Keeps the GPUs that a variable lists, by position or by UUID, up to its first bad word. */
static void obey(cl_platform_id platform, const char *variable)
{
    const char *word = getenv(variable);
    if (!word)
        return;
    const struct _cl_platform_id all = *platform;
    for (platform->count = 0; *word && platform->count < MOST; word += *word == ',') {
        cl_uint position = (cl_uint)(*word - '0');
        for (cl_uint i = 0; i < all.count && strncmp(word, "GPU-0", 5) == 0; i++)
            if ((cl_uint)(word[5] - '0') == all.devices[i].bus)
                position = i;
        if (position >= all.count)
            break;
        platform->devices[platform->count++] = all.devices[position];
        word += strcspn(word, ",");
    }
}

static void platform_init(cl_platform_id platform, const char *word)
{
    const int length = (int)strcspn(word, ": ");
    *platform = (struct _cl_platform_id){&dispatch};
    snprintf(platform->kind, sizeof platform->kind, "%.*s", length, word);
    for (word += length + (word[length] == ':'); *word > '0' && platform->count < MOST; word++)
        platform->devices[platform->count++] =
            (struct _cl_device_id){&dispatch, platform->kind, (cl_uint)(*word - '0')};
    if (strcmp(platform->kind, "crash") == 0)
        __builtin_trap();
    while (strcmp(platform->kind, "hang") == 0)
        pause();
    if (strcmp(platform->kind, "nvidia") == 0)
        obey(platform, "CUDA_VISIBLE_DEVICES");
    if (strcmp(platform->kind, "amd") == 0) {
        obey(platform, "ROCR_VISIBLE_DEVICES");
        obey(platform, "GPU_DEVICE_ORDINAL");
    }
}

static cl_int platform_ids(cl_uint room, cl_platform_id *out, cl_uint *count_out)
{
    static struct _cl_platform_id platforms[MOST];
    cl_uint count = 0;
    for (const char *word = getenv("STAND_IN_ICD"); word && count < MOST; count++) {
        platform_init(&platforms[count], word + (*word == ' '));
        if (count < room)
            out[count] = &platforms[count];
        word = strchr(word + 1, ' ');
    }
    if (count_out)
        *count_out = count;
    return count ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

EXPORTED void *clGetExtensionFunctionAddress(const char *name)
{
    if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
        return (void *)platform_ids;
    return strcmp(name, "clGetPlatformInfo") == 0 ? (void *)platform_info : NULL;
}
