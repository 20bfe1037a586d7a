/* Batch sizes, prefetch and windows. All follow the measured time and size of a job's packages. */
#include "broker/core/internal.h"

#include <math.h>

/* Long enough to hide the cost of a message, and short enough not to matter at a job's end. Lanes
 * of several speeds need a finer grain to end together. */
#define BATCH_NS (5.0 * MS_NS)
#define MIXED_BATCH_NS (2.0 * MS_NS)
#define COMMAND_BATCH_NS (20.0 * MS_NS) /* between new processes, a message finds cold caches */
#define BATCH_BYTES (512.0 * KIB)

/* Past these, waiting for the next package costs next to nothing. A device is dearer than a core.
 */
#define PREFETCH_CPU_NS (50.0 * MS_NS)
#define PREFETCH_GPU_NS (2000.0 * MS_NS)

#define PATIENCE_NS (25.0 * MS_NS)

/* The base lets results run ahead of a slow package. */
#define BASE_WINDOW_PACKAGES (512.0 * KIB)
#define BASE_WINDOW_BYTES (6.0 * MIB)
#define MOST_WINDOW_BYTES (4.0 * GIB)

void pace_observe(double *mean, double sample)
{
    sample = MAX(sample, 1);
    *mean = *mean == 0 ? sample : *mean + (sample - *mean) / 3;
}

/* The slow package's time is not known yet, but batches must shrink now. */
void pace_overrun(struct variant *variant)
{
    variant->package_ns = MAX(variant->package_ns, BATCH_NS);
}

static double item_weight(const struct job *job)
{
    return MAX(MAX(job->package_weight, job->result_weight), ITEM_OVERHEAD_BYTES);
}

uint32_t pace_batch(const struct job *job, const struct variant *variant)
{
    if (variant->package_ns == 0)
        return 1;
    const double length_ns = job->variant_count > 1 ? MIXED_BATCH_NS
                             : job->commands        ? COMMAND_BATCH_NS
                                                    : BATCH_NS;
    const double count = MIN(length_ns / variant->package_ns, BATCH_BYTES / item_weight(job));
    return (uint32_t)MAX(1, MIN(count, LIMIT_BATCH_COUNT));
}

static double batch_ns(const struct job *job, const struct variant *variant)
{
    return pace_batch(job, variant) * variant->package_ns;
}

uint32_t pace_depth(const struct job *job, const struct variant *variant)
{
    const double longest_ns = variant->needs.milli_gpus ? PREFETCH_GPU_NS : PREFETCH_CPU_NS;
    if (variant->package_ns == 0 || variant->package_ns > longest_ns)
        return 1;
    if (variant->package_ns > 2 * MIXED_BATCH_NS || item_weight(job) > 4 * MIB)
        return 2;
    return batch_ns(job, variant) > MIXED_BATCH_NS ? 3 : 4;
}

uint64_t pace_patience_ns(const struct job *job, const struct variant *variant)
{
    const double queued_ns = (pace_depth(job, variant) - 1) * batch_ns(job, variant);
    return (uint64_t)(PATIENCE_NS + 2 * queued_ns);
}

static double presumed_ns(const struct variant *variant)
{
    return variant->package_ns != 0 || variant->needs.milli_gpus ? variant->package_ns : INFINITY;
}

bool pace_faster(const struct variant *a, const struct variant *b)
{
    if (presumed_ns(a) != presumed_ns(b))
        return presumed_ns(a) < presumed_ns(b);
    if (a->needs.milli_gpus != b->needs.milli_gpus)
        return a->needs.milli_gpus > b->needs.milli_gpus;
    return a < b;
}

uint64_t pace_allowance(const struct job *job, const struct variant *variant, double queued,
                        uint32_t count)
{
    const double finish_ns = (queued + count) * variant->package_ns;
    double left = (double)job->pending_count;
    for (const struct variant *other = job->variants; other < job->variants + job->variant_count;
         other++) {
        const bool rival =
            other->package_ns < variant->package_ns || (queued > 0 && other != variant);
        if (!rival || other->package_ns == 0 || !other->active)
            continue;
        const double capacity = (double)other->active * floor(finish_ns / other->package_ns);
        left -= MAX(0, capacity - (double)other->outstanding);
    }
    return left > 0 ? (uint64_t)left : 0;
}

/* Enough to keep every lane busy and to show that more lanes are wanted; and to keep fast lanes
 * busy while a slow one works. */
static double packages_in_flight(const struct job *job)
{
    double slowest_ns = 0, packages = 0;
    for (unsigned v = 0; v < job->variant_count; v++)
        slowest_ns = MAX(slowest_ns, job->variants[v].package_ns);
    for (unsigned v = 0; v < job->variant_count; v++) {
        const struct variant *variant = &job->variants[v];
        const double queued = (double)pace_batch(job, variant) * (pace_depth(job, variant) + 1);
        const double ahead = variant->package_ns ? 2 * slowest_ns / variant->package_ns : 0;
        packages += (double)variant->lanes * MAX(queued, MIN(ahead, 64 * MIB / item_weight(job)));
    }
    return packages;
}

static uint64_t window_bytes(double packages, double weight)
{
    return (uint64_t)MIN(BASE_WINDOW_BYTES + packages * weight, MOST_WINDOW_BYTES);
}

/* A job that has had no lane yet keeps the small first window. The client's never shrinks, and
 * grows in steps, so that it costs few messages. */
void pace_windows(struct scheduler *scheduler, struct job *job)
{
    if (job->state != JOB_RUNNING || list_empty(&job->shares))
        return;
    const double in_flight = packages_in_flight(job);
    const uint64_t result_window = window_bytes(in_flight, job->result_weight);
    if (result_window > job->result_window && job->pending_count > 0)
        job_changed(scheduler, job);
    job->result_window = result_window;

    const uint64_t packages = (uint64_t)(BASE_WINDOW_PACKAGES + in_flight);
    const uint64_t bytes = window_bytes(in_flight, job->package_weight);
    if (packages <= job->window_packages && bytes <= job->window_bytes)
        return;
    job->window_packages = MAX(job->window_packages, packages + packages / 8);
    job->window_bytes = MAX(job->window_bytes, bytes + bytes / 8);
    emit(scheduler, (struct action){.kind = ACTION_WINDOW,
                                    .job = job->id,
                                    .window = {job->window_packages, job->window_bytes}});
}
