/* Monotonic time. */
#pragma once

#include <stdint.h>

#define US_NS UINT64_C(1000)
#define MS_NS UINT64_C(1000000)
#define SECOND_NS UINT64_C(1000000000)

uint64_t clock_now_ns(void);
