#include "tests/programs/checked/content.h"

#include <stdlib.h>
#include <string.h>

#include "tests/programs/checked/require.h"

/* A program that is built with another edition gives other results. */
#ifndef EDITION
#define EDITION 1
#endif

#define ODD 0x9e3779b97f4a7c15u

static struct content content_of(uint64_t index, uint64_t kind, size_t size, bool vary)
{
    uint64_t seed = (index * 8 + kind) * ODD;
    seed ^= seed >> 29;
    return (struct content){seed, vary ? seed % (size + 1) : size};
}

struct content content_of_package(const struct plan *plan, uint64_t index)
{
    return content_of(index, 1, plan->size, plan->vary);
}

struct content content_of_result(const struct plan *plan, uint64_t index)
{
    return content_of(index, 2 + EDITION, plan->result_size, plan->vary);
}

struct content content_of_shared(const struct plan *plan)
{
    return content_of(0, 2, plan->shared_size, false);
}

void content_fill(struct content content, void *data)
{
    uint64_t word = content.seed;
    size_t at = 0;
    for (; at + sizeof word <= content.size; at += sizeof word, word += ODD)
        memcpy((char *)data + at, &word, sizeof word);
    if (at < content.size)
        memcpy((char *)data + at, &word, content.size - at);
}

void *content_create(struct content content)
{
    void *data = malloc(content.size + 1);
    require(data, "out of memory");
    content_fill(content, data);
    return data;
}

int content_append(struct content content, inspan_buffer *buffer)
{
    if (content.size == 0)
        return 0;
    void *data = inspan_reserve(buffer, content.size);
    if (!data)
        return INSPAN_ELIMIT;
    content_fill(content, data);
    return 0;
}

bool content_matches(struct content content, inspan_bytes bytes)
{
    if (bytes.size != content.size)
        return false;
    const char *data = bytes.data;
    uint64_t word = content.seed;
    size_t at = 0;
    for (; at + sizeof word <= content.size; at += sizeof word, word += ODD)
        if (memcmp(data + at, &word, sizeof word) != 0)
            return false;
    return at == content.size || memcmp(data + at, &word, content.size - at) == 0;
}
