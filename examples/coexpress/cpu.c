/* A CPU lane: the arithmetic of pair/, compiled as C. Its state is one pair's scratch. */
#include "lanes.h"
#include "package.h"
#include "pair/pair.h"

#include <stdlib.h>

int cpu_setup(inspan_task *task, void **state)
{
    *state = calloc(study_scratch(inspan_task_shared(task).data), sizeof(double));
    return *state ? 0 : inspan_fail(task, "out of memory");
}

void cpu_teardown(void *state)
{
    free(state);
}

INLINE int work(inspan_task *task, struct run run, inspan_buffer *result)
{
    const struct study *study = inspan_task_shared(task).data;
    double *scratch = inspan_task_state(task);
    struct tally tally = {.cpu_pairs = run.count};
    struct pair pair = pair_at(run.first);
    for (uint64_t i = 0; i < run.count; i++, pair_advance(&pair)) {
        struct edge edges[MAX_CLUSTERS];
        const uint32_t found = pair_edges(study, pair, scratch, edges);
        if (found > 0)
            edges_append(result, study, pair, edges, found);
        tally.edges += found;
    }
    return inspan_append(result, &tally, sizeof tally);
}

#ifdef __x86_64__
/* The same operations in the same order, four at a time. */
__attribute__((target("avx2"))) static int work_avx2(inspan_task *task, struct run run,
                                                     inspan_buffer *result)
{
    return work(task, run, result);
}
#endif

int cpu_work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return work_avx2(task, run_from(package), result);
#endif
    return work(task, run_from(package), result);
}
