/* What one lane of a job needs. */
#pragma once

#include "common/level.h"

#include <stdint.h>

#define MILLI 1000U

struct needs {
    uint32_t cores;      /* at least 1, unless `per_node` is set */
    uint32_t milli_gpus; /* 0, a fraction of one device, or a multiple of MILLI */
    uint64_t memory;
    enum level within; /* LEVEL_NODE or above asks for nothing */
    uint32_t per_node; /* if not 0: a node holds this many, and they own no cores */
};
