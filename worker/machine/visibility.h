/* The GPU vendors' visibility variables. An id is text: a number, a UUID or a MIG name. */
#pragma once

#include "worker/inventory.h"

#include <stddef.h>

#define ID_BYTES 96

enum vendor {
    VENDOR_NVIDIA,
    VENDOR_AMD,
    VENDOR_INTEL,
    VENDOR_OTHER, /* has no variable; also the number of those that have */
};

struct id_list {
    bool set; /* otherwise every device is allowed */
    unsigned count;
    char ids[INVENTORY_MAX_DEVICES][ID_BYTES];
};

struct visibility {
    struct id_list allowed[VENDOR_OTHER];
};

/* The variables themselves, as patterns for system_entry_matches. */
extern const char *const visibility_variables[];

/* Reads this process's environment. AMD's layers of variables become one list. */
void visibility_read(struct visibility *visibility);

#define VISIBILITY_MAX_ENTRIES 5

/* Writes the NAME=value entries that allow just these devices of each vendor whose list is set,
 * and returns how many. The caller frees each. */
size_t visibility_entries(const struct visibility *visibility, char **entries);

/* Does nothing if the id is there already, or does not fit. */
void id_list_add(struct id_list *list, const char *id);
bool id_list_equal(const struct id_list *a, const struct id_list *b);

/* The number that an id is, or -1. */
int id_number(const char *id);
