/* Works the pairs `first` to `first + count - 1`. Each has study_slots() places in `edges`, and its
 * edges end at the first place that has no samples. There may be fewer work-items than pairs, when
 * the device has no room for the scratch of all. */
#include "pair.h"

__kernel void find_edges(__global const struct study *study, __global double *scratch,
                         __global struct edge *edges, ulong first, uint count)
{
    const uint slots = study_slots(study);
    scratch += get_global_id(0) * study_scratch(study);
    for (size_t i = get_global_id(0); i < count; i += get_global_size(0)) {
        __global struct edge *own = edges + i * slots;
        const uint found = pair_edges(study, pair_at(first + i), scratch, own);
        if (found < slots)
            own[found].samples = 0;
    }
}
