#include "worker/machine/visibility.h"

#include "common/alloc.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const visibility_variables[] = {
    "CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=",
    "GPU_DEVICE_ORDINAL=",   "ZE_AFFINITY_MASK=",     NULL,
};

void id_list_add(struct id_list *list, const char *id)
{
    for (unsigned i = 0; i < list->count; i++)
        if (strcmp(list->ids[i], id) == 0)
            return;
    if (list->count < INVENTORY_MAX_DEVICES && strlen(id) < ID_BYTES)
        snprintf(list->ids[list->count++], ID_BYTES, "%s", id);
}

bool id_list_equal(const struct id_list *a, const struct id_list *b)
{
    bool equal = a->set == b->set && a->count == b->count;
    for (unsigned i = 0; equal && i < a->count; i++)
        equal = strcmp(a->ids[i], b->ids[i]) == 0;
    return equal;
}

int id_number(const char *id)
{
    const size_t digits = strspn(id, "0123456789");
    return digits > 0 && digits < 6 && !id[digits] ? (int)strtol(id, NULL, 10) : -1;
}

static bool is_id(const char *word)
{
    return isdigit((unsigned char)word[0]) || strncmp(word, "GPU-", 4) == 0 ||
           strncmp(word, "MIG-", 4) == 0;
}

/* As in the drivers, a list ends at the first word that is no id, such as -1 or NoDevFiles. */
static void read_list(struct id_list *list, const char *name)
{
    const char *value = getenv(name);
    list->set = value != NULL;
    list->count = 0;
    char *copy = must_strdup(value ? value : "");
    char *rest;
    for (const char *word = strtok_r(copy, ", ", &rest); word && is_id(word);
         word = strtok_r(NULL, ", ", &rest))
        id_list_add(list, word);
    free(copy);
}

/* HIP's and OpenCL's lists are positions in ROCr's. Slurm gives all of them the same numbers,
 * which must then count once. */
static void read_amd(struct id_list *allowed)
{
    struct id_list lower;
    struct id_list upper;
    read_list(&lower, "ROCR_VISIBLE_DEVICES");
    read_list(&upper, getenv("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "GPU_DEVICE_ORDINAL");
    *allowed = lower.set ? lower : upper;
    if (!lower.set || !upper.set || id_list_equal(&lower, &upper))
        return;
    allowed->count = 0;
    for (unsigned i = 0; i < upper.count; i++) {
        const int position = id_number(upper.ids[i]);
        if (position >= 0 && (unsigned)position < lower.count)
            id_list_add(allowed, lower.ids[position]);
    }
}

void visibility_read(struct visibility *visibility)
{
    read_list(&visibility->allowed[VENDOR_NVIDIA], "CUDA_VISIBLE_DEVICES");
    read_amd(&visibility->allowed[VENDOR_AMD]);
    read_list(&visibility->allowed[VENDOR_INTEL], "ZE_AFFINITY_MASK");
}

/* `none` is what hides every device: some runtimes take an empty variable for an unset one. */
static char *format_entry(const char *name, const struct id_list *list, bool as_positions,
                          const char *none)
{
    char value[sizeof list->ids] = "";
    size_t used = 0;
    for (unsigned i = 0; i < list->count; i++) {
        char position[16];
        snprintf(position, sizeof position, "%u", i);
        used += (size_t)snprintf(value + used, sizeof value - used, "%s%s", i ? "," : "",
                                 as_positions ? position : list->ids[i]);
    }
    return must_format("%s=%s", name, list->count ? value : none);
}

size_t visibility_entries(const struct visibility *visibility, char **entries)
{
    const struct id_list *nvidia = &visibility->allowed[VENDOR_NVIDIA];
    const struct id_list *amd = &visibility->allowed[VENDOR_AMD];
    const struct id_list *intel = &visibility->allowed[VENDOR_INTEL];
    size_t count = 0;
    if (nvidia->set)
        entries[count++] = format_entry("CUDA_VISIBLE_DEVICES", nvidia, false, "");
    if (amd->set) {
        /* Without a variable of its own, HIP would filter ROCr's list again by CUDA's. */
        entries[count++] = format_entry("ROCR_VISIBLE_DEVICES", amd, false, "");
        entries[count++] = format_entry("HIP_VISIBLE_DEVICES", amd, true, "-1");
        entries[count++] = format_entry("GPU_DEVICE_ORDINAL", amd, true, "-1");
    }
    if (intel->set)
        entries[count++] = format_entry("ZE_AFFINITY_MASK", intel, false, "-1");
    return count;
}
