/* A cluster's workers in one line. */
#pragma once

#include <jansson.h>

struct capacity {
    char text[512];
};

/* From the answer to "status" or "summary": "12 nodes, 768 cores, 8 × NVIDIA H100; 1 worker lost".
 * What lost workers had is not counted. */
struct capacity capacity_describe(const json_t *status);
