/* What travels between the client and the lanes. Lanes write the lines of output themselves, so
 * that the client only copies them, however many lanes there are. */
#ifndef COEXPRESS_PACKAGE_H
#define COEXPRESS_PACKAGE_H

#include "pair/study.h"

#include <inspan.h>

/* A package: consecutive pairs. */
struct run {
    uint64_t first;
    uint64_t count;
};

/* A result is lines of output, and then this. */
struct tally {
    uint64_t edges;
    uint64_t cpu_pairs;
    uint64_t opencl_pairs;
};

/* The length of every run but the last. It depends on the study alone, so that a named job
 * resumes on any cluster. */
uint64_t run_length(const struct study *study);

struct run run_from(inspan_bytes package);

/* The first line of the output. */
const char *edges_header(const struct study *study);

/* Appends a line for each edge. A lack of memory fails the package, as for inspan_append. */
void edges_append(inspan_buffer *result, const struct study *study, struct pair pair,
                  const struct edge *edges, uint32_t count);

static inline void pair_advance(struct pair *pair)
{
    if (++pair->b == pair->a)
        *pair = (struct pair){pair->a + 1, 0};
}

#endif
