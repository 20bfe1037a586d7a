/* Seeded choices, for tests that compare code with a plain model of it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* From 0 to `bound` - 1. */
static inline uint32_t below(uint32_t bound)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((state >> 32) * bound >> 32);
}

/* The byte at `place` of the item or attachment `index`. */
static inline uint8_t byte_of(uint64_t index, size_t place)
{
    return (uint8_t)(index * 131 + place * 7 + place / 251);
}

static inline void fill_bytes(uint8_t *data, size_t size, uint64_t index)
{
    for (size_t place = 0; place < size; place++)
        data[place] = byte_of(index, place);
}

static inline void assert_bytes(const uint8_t *data, size_t size, uint64_t index)
{
    for (size_t place = 0; place < size; place++)
        if (data[place] != byte_of(index, place))
            fail_msg("byte %zu of %llu is wrong", place, (unsigned long long)index);
}
