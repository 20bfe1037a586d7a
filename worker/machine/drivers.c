#include "worker/machine/drivers.h"

#include "common/alloc.h"
#include "worker/machine/system.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const drivers_variables[] = {
    "OCL_ICD_VENDORS=",
    "OCL_ICD_FILENAMES=",
    "OPENCL_VENDOR_PATH=",
    "POCL_DEVICES=",
    "RUSTICL_ENABLE=",
    "CUDA_DEVICE_ORDER=",
    "ZE_FLAT_DEVICE_HIERARCHY=",
    "ZE_ENABLE_PCI_ID_DEVICE_ORDER=",
    NULL,
};

bool drivers_in_kernel(enum vendor vendor)
{
    return (vendor == VENDOR_NVIDIA && access("/dev/nvidiactl", F_OK) == 0) ||
           (vendor == VENDOR_AMD && access("/dev/kfd", F_OK) == 0);
}

unsigned drivers_count_files(uint32_t *digest)
{
    glob_t files = {0};
    glob("/dev/{nvidia[0-9]*,dri/renderD*,dxg}", GLOB_BRACE, NULL, &files);
    unsigned count = 0;
    uint32_t sum = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        if (access(files.gl_pathv[i], R_OK) != 0)
            continue;
        count++;
        for (const char *at = files.gl_pathv[i]; *at; at++)
            sum = sum * 31 + (unsigned char)*at;
    }
    globfree(&files);
    if (digest)
        *digest = sum;
    return count;
}

/* PoCL can be built to drive GPUs too, of this machine or of another. */
static bool pocl_has_only_cpus(void)
{
    static const char *const cpu_drivers[] = {"pthread", "basic", "cpu", NULL};
    const char *names = getenv("POCL_DEVICES");
    if (!names)
        return drivers_count_files(NULL) == 0;
    while (*(names += strspn(names, " "))) {
        if (!system_entry_matches(names, cpu_drivers))
            return false;
        names += strcspn(names, " ");
    }
    return true;
}

static bool has_only_cpus(const char *library)
{
    static const char *const pocl[] = {"libpocl.so", NULL};
    static const char *const intel[] = {"libintelocl.so", NULL};
    return system_entry_matches(basename(library), intel) ||
           (system_entry_matches(basename(library), pocl) && pocl_has_only_cpus());
}

const char *drivers_rule_out(enum opencl_devices wanted)
{
    const char *directory = getenv("OCL_ICD_VENDORS");
    struct stat status;
    /* The loaders differ in how they read a variable that names libraries, so leave it to them. */
    if (getenv("OCL_ICD_FILENAMES") ||
        (directory && (stat(directory, &status) != 0 || !S_ISDIR(status.st_mode))))
        return NULL;
    if (!directory)
        directory = getenv("OPENCL_VENDOR_PATH");
    char *pattern = must_format("%s/*.icd", directory ? directory : "/etc/OpenCL/vendors");
    glob_t files = {0};
    glob(pattern, GLOB_NOSORT, NULL, &files);
    free(pattern);
    const char *reason = files.gl_pathc ? DRIVERS_ONLY_CPUS : "no OpenCL driver is installed";
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char library[PATH_MAX];
        system_read(library, sizeof library, "%s", files.gl_pathv[i]);
        if (wanted == OPENCL_ALL || !has_only_cpus(library))
            reason = NULL;
    }
    globfree(&files);
    return reason;
}
