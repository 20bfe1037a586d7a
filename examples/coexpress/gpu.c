/* An OpenCL lane: the arithmetic of pair/, built for the device, with a work-item for each pair.
 * The study is copied to the device once. */
#include "lanes.h"
#include "package.h"

#include <inspan/opencl.h>
#include <stdlib.h>

#define GROUP_SIZE 64

static const char source[] = {
#include "kernel.inc"
};

/* The first three are buffers. */
enum argument {
    STUDY,
    SCRATCH,
    EDGES,
    FIRST,
    COUNT,
};

struct lane {
    inspan_opencl opencl;
    cl_kernel kernel;
    cl_mem buffers[EDGES + 1];
    size_t group_size;
    size_t items;
    struct edge *edges; /* the host's copy */
};

static size_t edges_size(const struct study *study, uint64_t pairs)
{
    return pairs * study_slots(study) * sizeof(struct edge);
}

static int require_doubles(inspan_task *task, cl_device_id device)
{
    cl_device_fp_config doubles = 0;
    clGetDeviceInfo(device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL);
    return doubles ? 0 : inspan_fail(task, "the device has no double precision");
}

/* As many work-items as a run has pairs, unless their scratch would crowd the device. */
static int choose_items(inspan_task *task, const struct study *study, struct lane *lane)
{
    cl_ulong largest = 0;
    cl_int status = clGetDeviceInfo(lane->opencl.device, CL_DEVICE_MAX_MEM_ALLOC_SIZE,
                                    sizeof largest, &largest, NULL);
    if (status == CL_SUCCESS)
        status =
            clGetKernelWorkGroupInfo(lane->kernel, lane->opencl.device, CL_KERNEL_WORK_GROUP_SIZE,
                                     sizeof lane->group_size, &lane->group_size, NULL);
    if (status != CL_SUCCESS)
        return inspan_opencl_check(task, status, "ask for the device's limits");
    if (lane->group_size > GROUP_SIZE)
        lane->group_size = GROUP_SIZE;
    const size_t wanted = (run_length(study) + lane->group_size - 1) / lane->group_size;
    const size_t room = largest / 2 / (study_scratch(study) * sizeof(double) * lane->group_size);
    if (room == 0)
        return inspan_fail(task, "the device has too little memory for %u samples", study->samples);
    lane->items = (wanted < room ? wanted : room) * lane->group_size;
    return 0;
}

static int add_buffer(inspan_task *task, struct lane *lane, enum argument argument, size_t size,
                      const void *contents)
{
    const cl_mem_flags flags =
        contents ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
    cl_mem *buffer = &lane->buffers[argument];
    cl_int status;
    *buffer = clCreateBuffer(lane->opencl.context, flags, size, (void *)contents, &status);
    if (status == CL_SUCCESS)
        status = clSetKernelArg(lane->kernel, argument, sizeof(cl_mem), buffer);
    return inspan_opencl_check(task, status, "make a buffer on the device");
}

static int add_buffers(inspan_task *task, const struct study *study, struct lane *lane)
{
    const size_t scratch = lane->items * study_scratch(study) * sizeof(double);
    const size_t edges = edges_size(study, run_length(study));
    lane->edges = malloc(edges);
    if (!lane->edges)
        return inspan_fail(task, "out of memory");
    int code = add_buffer(task, lane, STUDY, study->size, study);
    if (code == 0)
        code = add_buffer(task, lane, SCRATCH, scratch, NULL);
    if (code == 0)
        code = add_buffer(task, lane, EDGES, edges, NULL);
    return code;
}

int gpu_setup(inspan_task *task, void **state)
{
    const struct study *study = inspan_task_shared(task).data;
    struct lane *lane = calloc(1, sizeof *lane);
    if (!lane)
        return inspan_fail(task, "out of memory");
    int code = inspan_opencl_get(task, &lane->opencl);
    if (code == 0)
        code = require_doubles(task, lane->opencl.device);
    if (code == 0)
        code = inspan_opencl_build(task, source, NULL, "find_edges", &lane->kernel);
    if (code == 0)
        code = choose_items(task, study, lane);
    if (code == 0)
        code = add_buffers(task, study, lane);
    if (code == 0)
        *state = lane;
    else
        gpu_teardown(lane);
    return code;
}

void gpu_teardown(void *state)
{
    struct lane *lane = state;
    for (int i = STUDY; i <= EDGES; i++)
        if (lane->buffers[i])
            clReleaseMemObject(lane->buffers[i]);
    if (lane->kernel)
        clReleaseKernel(lane->kernel);
    free(lane->edges);
    free(lane);
}

static cl_int run_kernel(const struct lane *lane, const struct study *study, struct run run)
{
    const cl_uint count = (cl_uint)run.count;
    cl_int status = clSetKernelArg(lane->kernel, FIRST, sizeof run.first, &run.first);
    if (status == CL_SUCCESS)
        status = clSetKernelArg(lane->kernel, COUNT, sizeof count, &count);
    if (status == CL_SUCCESS)
        status = clEnqueueNDRangeKernel(lane->opencl.queue, lane->kernel, 1, NULL, &lane->items,
                                        &lane->group_size, 0, NULL, NULL);
    if (status == CL_SUCCESS)
        status = clEnqueueReadBuffer(lane->opencl.queue, lane->buffers[EDGES], CL_TRUE, 0,
                                     edges_size(study, count), lane->edges, 0, NULL, NULL);
    return status;
}

int gpu_work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    const struct study *study = inspan_task_shared(task).data;
    const struct lane *lane = inspan_task_state(task);
    const struct run run = run_from(package);
    const int code = inspan_opencl_check(task, run_kernel(lane, study, run), "work the pairs");
    if (code != 0)
        return code;

    const uint32_t slots = study_slots(study);
    struct tally tally = {.opencl_pairs = run.count};
    struct pair pair = pair_at(run.first);
    for (uint64_t i = 0; i < run.count; i++, pair_advance(&pair)) {
        const struct edge *edges = lane->edges + i * slots;
        uint32_t found = 0;
        while (found < slots && edges[found].samples > 0)
            found++;
        if (found > 0)
            edges_append(result, study, pair, edges, found);
        tally.edges += found;
    }
    return inspan_append(result, &tally, sizeof tally);
}
