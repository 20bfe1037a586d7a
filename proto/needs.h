/* What one lane of a job needs. */
#pragma once

#include "common/level.h"

#include <stdint.h>

#define MILLI 1000U

struct needs {
    uint32_t cores;      /* at least 1 */
    uint32_t milli_gpus; /* 0, a fraction of one device, or a multiple of MILLI */
    uint64_t memory;
    enum level within; /* LEVEL_NODE or above asks for nothing */
};
