/* One --sweep, as a wheel of an odometer. */
#pragma once

#include "cli/inputs/cells.h"
#include "cli/inputs/steps.h"

#include <inspan/error.h>

struct sweep {
    char *name;
    struct cells texts;   /* what stood between the commas */
    struct steps *ranges; /* for each of those; its count is 0 for plain text */
    uint64_t total;       /* stops at UINT64_MAX */
    size_t part;
    uint64_t position;
};

/* Call sweep_fini also after a failure. */
int sweep_init(struct sweep *sweep, const char *text, inspan_error *error);
void sweep_fini(struct sweep *sweep);

void sweep_add_value(const struct sweep *sweep, struct cells *values);

/* Returns false when it has come round to the first value. */
bool sweep_advance(struct sweep *sweep);
