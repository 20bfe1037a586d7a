/* The environment of an executor. */
#include "common/alloc.h"
#include "common/util.h"
#include "worker/machine/drivers.h"
#include "worker/machine/machine.h"
#include "worker/machine/system.h"

#include <inspan/opencl.h>

#include <unistd.h>

/* With these, an MPI program or an mpirun on a lane would take itself for part of our own job. */
static const char *const launcher_variables[] = {
    "OMPI_", "ORTE_",  "PMIX_",   "PMI_", "PRTE_",        "HYDRA_",
    "HYDI_", "SLURM_", "SLURMD_", "PBS_", "PE_HOSTFILE=", NULL,
};

/* Those among them that configure a site or a user's tools. */
static const char *const settings[] = {
    "OMPI_ALLOW_RUN_AS_ROOT",
    "PRTE_ALLOW_RUN_AS_ROOT",
    "OMPI_CC=",
    "OMPI_CXX=",
    "OMPI_FC=",
    "SLURM_CONF",
    "PBS_CONF_FILE=",
    "PBS_O_",
    NULL,
};

static const char *const own_variables[] = {"INSPAN_EXECUTOR=", INSPAN_OPENCL_VARIABLE_ "=", NULL};

struct entries {
    char **items;
    size_t count;
    size_t bytes;
};

static void add_owned(struct entries *entries, char *entry)
{
    entries->items = must(reallocarray(entries->items, entries->count + 1, sizeof(char *)));
    entries->items[entries->count++] = entry;
    entries->bytes += strlen(entry) + 1;
}

static const char *find_value(char *const *entries, size_t count, const char *prefix)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(entries[i], prefix, strlen(prefix)) == 0)
            return entries[i] + strlen(prefix);
    return NULL;
}

/* PBS sets OMP_NUM_THREADS itself, to all of the job's CPUs on the node. */
static bool user_set_threads(char *const *submitted, size_t count)
{
    const char *threads = find_value(submitted, count, "OMP_NUM_THREADS=");
    const char *cpus = find_value(submitted, count, "NCPUS=");
    return threads &&
           !(cpus && strcmp(threads, cpus) == 0 && find_value(submitted, count, "PBS_JOBID="));
}

static bool passes(const struct placement *placement, const char *entry)
{
    if (system_entry_matches(entry, launcher_variables))
        return system_entry_matches(entry, settings);
    return !system_entry_matches(entry, visibility_variables) &&
           !system_entry_matches(entry, own_variables) &&
           !(placement->devices && system_entry_matches(entry, drivers_variables));
}

static void allow_device(struct visibility *visibility, const struct device *device)
{
    for (enum vendor vendor = 0; vendor < VENDOR_OTHER; vendor++) {
        struct id_list *allowed = &visibility->allowed[vendor];
        char position[16];
        snprintf(position, sizeof position, "%u", allowed->count);
        /* For an AMD GPU, CUDA's variable is another name for HIP's. */
        const bool alias = vendor == VENDOR_NVIDIA && device->vendor == VENDOR_AMD;
        if (device->variables & 1U << vendor)
            id_list_add(allowed, alias ? position : device->id);
    }
}

static void add_visibility(struct entries *entries, const struct placement *placement)
{
    const struct inventory *inventory = placement->inventory;
    struct visibility visibility = {{{.set = true}, {.set = true}, {.set = true}}};
    const char *selector = "";
    for (unsigned i = 0; i < inventory->device_count; i++) {
        if (!(placement->devices & DEVICE_BIT(i)))
            continue;
        allow_device(&visibility, inventory->devices[i].device);
        if (!selector[0])
            selector = inventory->devices[i].device->selector;
    }
    char *variables[VISIBILITY_MAX_ENTRIES];
    const size_t count = visibility_entries(&visibility, variables);
    for (size_t i = 0; i < count; i++)
        add_owned(entries, variables[i]);
    if (selector[0])
        add_owned(entries, must_format(INSPAN_OPENCL_VARIABLE_ "=%s", selector));
}

/* Moves the entries into one block. */
static char **pack(struct entries *entries)
{
    char **packed = must_alloc(1, (entries->count + 1) * sizeof *packed + entries->bytes);
    char *text = (char *)(packed + entries->count + 1);
    for (size_t i = 0; i < entries->count; i++) {
        packed[i] = text;
        text = stpcpy(text, entries->items[i]) + 1;
        free(entries->items[i]);
    }
    free(entries->items);
    return packed;
}

static bool same_name(const char *a, const char *b)
{
    return b && strncmp(a, b, strcspn(b, "=") + 1) == 0;
}

char **placement_environment(const struct placement *placement, char *const *submitted,
                             size_t count, const char *extra)
{
    struct entries entries = {0};
    char *threads = user_set_threads(submitted, count)
                        ? NULL
                        : must_format("OMP_NUM_THREADS=%u", MAX(placement->needs.cores, 1));
    for (size_t i = 0; i < count; i++)
        if (passes(placement, submitted[i]) && !same_name(submitted[i], extra) &&
            !same_name(submitted[i], threads))
            add_owned(&entries, must_strdup(submitted[i]));
    /* A device's id means something only under the settings that it was found with. */
    for (char **entry = environ; placement->devices && *entry; entry++)
        if (system_entry_matches(*entry, drivers_variables))
            add_owned(&entries, must_strdup(*entry));
    if (placement->inventory->hides_gpus)
        add_visibility(&entries, placement);
    if (threads)
        add_owned(&entries, threads);
    if (extra)
        add_owned(&entries, must_strdup(extra));
    return pack(&entries);
}
