/* What a job's plan says of each of its packages. All of it follows from the index. */
#include "tests/simulation/simulation.h"

#include "common/alloc.h"

static bool lies_in(struct stretch stretch, uint64_t position)
{
    return position - stretch.first < stretch.count;
}

enum fate workload_fate(const struct job_plan *plan, uint64_t index, uint32_t attempt)
{
    const uint64_t dice = scramble(index ^ plan->count << 20), coin = dice >> 63;
    if (lies_in(plan->deadly, index - plan->first))
        return FATE_DEADLY;
    if (plan->failing && dice % plan->failing == 0)
        return coin ? FATE_CRASH : FATE_ERROR;
    if (plan->flaky && (dice >> 20) % plan->flaky == 0 && attempt <= coin)
        return FATE_ERROR;
    return FATE_SUCCESS;
}

static uint64_t to_next_edge(struct stretch stretch, uint64_t position)
{
    if (stretch.count > 0 && position < stretch.first)
        return stretch.first - position;
    return lies_in(stretch, position) ? stretch.first + stretch.count - position : UINT64_MAX;
}

uint64_t workload_ns(const struct job_plan *plan, unsigned variant, uint64_t index, uint64_t *alike)
{
    const uint64_t position = index - plan->first;
    const struct stretch stretches[] = {
        plan->slow, plan->deadly, {plan->giant, plan->giant_bytes > 0}};
    for (size_t i = 0; i < COUNT_OF(stretches); i++)
        *alike = MIN(*alike, to_next_edge(stretches[i], position));
    if (plan->spread || plan->failing || plan->flaky)
        *alike = 1;
    if (lies_in(plan->slow, position))
        return plan->slow_ns;
    return plan->package_ns[variant] << scramble(~index) % (plan->spread + 1);
}

uint64_t workload_result_bytes(const struct job_plan *plan, uint64_t index)
{
    return plan->giant_bytes && index - plan->first == plan->giant ? plan->giant_bytes
                                                                   : plan->result_bytes;
}

static uintptr_t address_of(const struct sim_client *client, uint64_t index, uint64_t size)
{
    return size ? (client->id << 48) + (index - client->plan.first) * size : 0;
}

struct batch workload_batch(struct sim_client *client, uint64_t first, uint64_t count,
                            uint64_t size)
{
    const struct slice all = {&client->sim->blob, (uint8_t *)address_of(client, first, size),
                              count * size};
    return (struct batch){first, (uint32_t)count, slice_ref(&all)};
}

void workload_check(struct sim_client *client, const struct batch *batch, uint64_t size)
{
    EXPECT(client->sim, batch_valid(batch) && batch->data.size == batch->count * size);
    EXPECT(client->sim, (uintptr_t)batch->data.data == address_of(client, batch->first, size));
}

void workload_strike(struct sim *sim, struct list *ranges, uint64_t first, uint64_t count)
{
    for (const uint64_t end = first + count; first < end;) {
        struct range *not_yet_answered = ranges_find(ranges, first);
        EXPECT(sim, not_yet_answered);
        struct range *range = must(range_cut(not_yet_answered, first, end - first));
        first = batch_end(&range->batch);
        range_destroy(range);
    }
}
