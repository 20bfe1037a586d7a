#include "cli/scale/demand.h"

#include "cli/fields.h"
#include "common/util.h"

#include <math.h>

/* A lane is worth asking for if it would have this much work. Of a stream whose end is not known,
 * only a window is to be seen. */
#define WORTH_S 60.0
#define WORTH_IN_WINDOW_S 1.0

#define MOST_DEMAND 1e6

static double times_in(double have, double need)
{
    return need > 0 ? floor(have / need + 1e-6) : INFINITY;
}

static double lanes_on(const json_t *kind, const json_t *variant, double per_node)
{
    const double gpus = field_real(variant, "gpus"), devices = field_real(kind, "gpus");
    double lanes =
        per_node ? per_node : times_in(field_real(kind, "cores"), field_real(variant, "cores"));
    lanes = MIN(lanes, times_in(field_real(kind, "memory"), field_real(variant, "memory")));
    return MIN(lanes, gpus > 0 && gpus < 1 ? devices * times_in(1, gpus) : times_in(devices, gpus));
}

double demand_lanes_in(const json_t *job, const json_t *kinds)
{
    double lanes = 0;
    size_t k, v;
    const json_t *kind, *variant;
    json_array_foreach (kinds, k, kind) {
        double most = 0;
        json_array_foreach (json_object_get(job, "variants"), v, variant)
            most = MAX(most, lanes_on(kind, variant, field_real(job, "per_node")));
        lanes += most * field_real(kind, "workers");
    }
    return lanes;
}

/* The slowest variant's; 0 until one is measured. */
static double package_s(const json_t *job)
{
    double longest_s = 0;
    size_t v;
    const json_t *variant;
    json_array_foreach (json_object_get(job, "variants"), v, variant)
        longest_s = MAX(longest_s, field_real(variant, "package_s"));
    return longest_s;
}

static double lanes_worth_having(const json_t *job)
{
    if (package_s(job) == 0)
        return INFINITY;
    const double in_sight = field_real(job, "runnable") + field_real(job, "running");
    const double left =
        field_real(job, "total") - field_real(job, "done") - field_real(job, "failed");
    return ceil(package_s(job) * (left > 0 ? left / WORTH_S : in_sight / WORTH_IN_WINDOW_S));
}

static double lanes_missing(const json_t *job)
{
    double wanted = lanes_worth_having(job);
    if (json_is_integer(json_object_get(job, "lanes_allowed")))
        wanted = MIN(wanted, field_real(job, "lanes_allowed"));
    return MAX(0, MIN(wanted - field_real(job, "lanes"), field_real(job, "runnable")));
}

unsigned demand_of(const json_t *jobs, const json_t *kinds)
{
    double allocations = 0;
    size_t i;
    const json_t *job;
    json_array_foreach (jobs, i, job) {
        if (!demand_counts(job) || lanes_missing(job) == 0)
            continue;
        if (!kinds)
            return 1;
        const double each = demand_lanes_in(job, kinds);
        allocations += each > 0 ? lanes_missing(job) / each : 0;
    }
    return (unsigned)MIN(ceil(allocations - 1e-9), MOST_DEMAND);
}

bool demand_counts(const json_t *job)
{
    return field_is(job, "state", "waiting") || field_is(job, "state", "running");
}
