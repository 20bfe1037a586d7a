/* The bytes of every package, result and shared data follow from the index, so that whoever
 * receives them can check them without keeping anything. */
#pragma once

#include "tests/programs/checked/plan.h"

struct content {
    uint64_t seed;
    size_t size;
};

struct content content_of_package(const struct plan *plan, uint64_t index);
struct content content_of_result(const struct plan *plan, uint64_t index);
struct content content_of_shared(const struct plan *plan);

void content_fill(struct content content, void *data);
/* The caller frees it. */
void *content_create(struct content content);
/* Returns what inspan_append would. */
int content_append(struct content content, inspan_buffer *buffer);
bool content_matches(struct content content, inspan_bytes bytes);
