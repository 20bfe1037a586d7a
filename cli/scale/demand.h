/* How many more allocations a backlog could keep busy. A function of the broker's summary alone. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* `kinds` is what one allocation brings, as an island of the summary lists it. While that is NULL,
 * any backlog asks for one, to learn from. */
unsigned demand_of(const json_t *jobs, const json_t *kinds);

/* How many lanes of the job one allocation holds. */
double demand_lanes_in(const json_t *job, const json_t *kinds);

/* Whether the job is waiting or running. */
bool demand_counts(const json_t *job);
