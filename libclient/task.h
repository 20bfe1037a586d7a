/* What user code sees of its lane. */
#pragma once

#include "libclient/buffer.h"

struct inspan_task {
    uint64_t index;
    unsigned attempt, cores, gpus, variant;
    struct slice shared;
    void *state;
    inspan_error error; /* what inspan_fail said, if it was called */
};
