/* Weighted sums over points (x, y), and Pearson's correlation from them. */
#ifndef COEXPRESS_MOMENTS_H
#define COEXPRESS_MOMENTS_H

#include "maths.h"
#include "study.h"

struct moments {
    double4 n, x, y, xx, xy, yy;
};

INLINE void moments_clear(struct moments *sums)
{
    sums->n = sums->x = sums->y = sums->xx = sums->xy = sums->yy = splat(0);
}

INLINE void moments_add(struct moments *sums, double4 weight, double4 x, double4 y)
{
    const double4 wx = weight * x;
    const double4 wy = weight * y;
    sums->n += weight;
    sums->x += wx;
    sums->y += wy;
    sums->xx += wx * x;
    sums->xy += wx * y;
    sums->yy += wy * y;
}

/* Correlates two rows where neither is NaN. A constant row gives no edge.
 *
 * The sums are taken around the first point. So one pass is accurate whatever the mean, the
 * variance of a constant is exactly zero, and the sums of ranks are exact. */
INLINE struct edge correlate(GLOBAL const double *xs, GLOBAL const double *ys, uint32_t stride)
{
    struct edge edge = {0, 0, 0};
    uint32_t first = 0;
    while (first < stride && isnan(xs[first] + ys[first]))
        first++;
    if (first == stride)
        return edge;

    struct moments sums;
    moments_clear(&sums);
    for (uint32_t i = 0; i < stride; i += 4) {
        const double4 x = LOAD4(xs + i) - xs[first];
        const double4 y = LOAD4(ys + i) - ys[first];
        const ulong4 both = BITS4(x + y < splat(DBL_MAX));
        moments_add(&sums, zero_unless(both, splat(1)), zero_unless(both, x), zero_unless(both, y));
    }

    const double n = sum_of(sums.n);
    const double x = sum_of(sums.x);
    const double y = sum_of(sums.y);
    const double spread = (n * sum_of(sums.xx) - x * x) * (n * sum_of(sums.yy) - y * y);
    if (spread > 0) {
        edge.r = (n * sum_of(sums.xy) - x * y) / sqrt(spread);
        edge.samples = (uint32_t)n;
    }
    return edge;
}

#endif
