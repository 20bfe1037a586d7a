/* OpenCL on a GPU lane. Link with -lOpenCL (pkg-config: inspan-opencl); libinspan does not. */
#ifndef INSPAN_OPENCL_H
#define INSPAN_OPENCL_H

#include <inspan.h>

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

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
INSPAN_API int inspan_opencl_get(inspan_task *task, inspan_opencl *opencl);

/* Builds `source` for the lane's device and gives its kernel `name`, for the caller to release.
 * The message of a failure has the compiler's log. `options` may be NULL. */
INSPAN_API int inspan_opencl_build(inspan_task *task, const char *source, const char *options,
                                   const char *name, cl_kernel *kernel);

/* Turns the status of an OpenCL call into a failure that names `action`. A status that means that
 * the device is lost or out of resources retires the lane; any other fails the package. */
INSPAN_API int inspan_opencl_check(inspan_task *task, cl_int status, const char *action);

#ifdef __cplusplus
}
#endif

#endif
