/* Sorts a pair's samples into clusters. */
#ifndef COEXPRESS_CLUSTERS_H
#define COEXPRESS_CLUSTERS_H

#include "mixture.h"

/* Packs the `count` labelled values into `to`, with mean 0 and variance 1, so that a gene's unit
 * has no say in the fit. Returns false if they are all the same. */
INLINE bool standardise(GLOBAL const double *values, GLOBAL const uint8_t *labels, uint32_t count,
                        GLOBAL double *to)
{
    for (uint32_t i = 0, packed = 0; packed < count; i++) {
        to[packed] = values[i];
        packed += labels[i];
    }
    const double origin = to[0];
    double mean = 0;
    for (uint32_t i = 0; i < count; i++)
        mean += to[i] - origin;
    mean /= count;
    double squares = 0;
    for (uint32_t i = 0; i < count; i++) {
        to[i] = (to[i] - origin) - mean;
        squares += to[i] * to[i];
    }
    if (squares < DBL_MIN * count)
        return false;
    const double scale = sqrt(count / squares);
    for (uint32_t i = 0; i < count; i++)
        to[i] *= scale;
    for (uint32_t i = count; i % 4 != 0; i++)
        to[i] = 0;
    return true;
}

INLINE uint32_t likeliest(const struct density *densities, uint32_t size, double x, double y)
{
    uint32_t best = 0;
    double top = -DBL_MAX;
    for (uint32_t k = 0; k < size; k++) {
        const double density = sum_of(density_at(&densities[k], splat(x), splat(y)));
        if (density > top) {
            top = density;
            best = k;
        }
    }
    return best;
}

/* Gives each labelled sample the number of its cluster, and returns how many clusters there are.
 * They are numbered from 1 in the order of their first samples. */
INLINE uint32_t label_clusters(struct points points, GLOBAL uint8_t *labels)
{
    const struct mixture mixture = best_mixture(points);
    if (mixture.size == 1)
        return 1;
    struct density densities[MAX_CLUSTERS];
    for (uint32_t k = 0; k < mixture.size; k++)
        densities[k] = density_of(mixture.components[k]);
    uint8_t numbers[MAX_CLUSTERS] = {0};
    uint8_t clusters = 0;
    for (uint32_t i = 0, point = 0; point < points.count; i++) {
        if (!labels[i])
            continue;
        const uint32_t k = likeliest(densities, mixture.size, points.x[point], points.y[point]);
        if (!numbers[k])
            numbers[k] = ++clusters;
        labels[i] = numbers[k];
        point++;
    }
    return clusters;
}

#endif
