/* What user code sees of its lane. */
#pragma once

#include "libclient/buffer.h"
#include "libclient/lane.h"
#include "transport/link.h"

struct inspan_task {
    uint64_t index;
    unsigned attempt;
    Wire__Setup *terms;
    struct slice shared;
    void *state;

    inspan_error error; /* what inspan_fail said, if it was called */
    inspan_cause cause; /* not 0 after task_fail_with */
    bool killed;

    uv_loop_t *loop;
    struct link *link;
    uint64_t chunk_index; /* of the package that `chunks` counts for */
    uint32_t chunks;
    unsigned unanswered; /* chunks and confirmations */
};
