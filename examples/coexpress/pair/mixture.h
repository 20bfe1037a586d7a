/* Two-dimensional Gaussian mixtures with full covariance, fitted by EM and chosen by ICL.
 *
 * Nothing is random: the start for k + 1 components is the fit for k with its widest component
 * split in two. Several splits get a few rounds each, and the most likely one goes on. */
#ifndef COEXPRESS_MIXTURE_H
#define COEXPRESS_MIXTURE_H

#include "moments.h"

#define MAX_ROUNDS 100
#define TRIAL_ROUNDS 2
#define SPLITS 5
/* EM stops when a round changes the log-likelihood by less than this for each point. */
#define TOLERANCE 1e-4
/* Added to a component's sums of squares, so that none collapses onto a point or a line. */
#define RIDGE 0.05
/* The least weight of a component, in points; it keeps an emptied one finite. */
#define LEAST_WEIGHT 1e-6

/* Both coordinates have mean 0 and variance 1, and zeros follow up to a multiple of four. */
struct points {
    GLOBAL const double *x, *y;
    uint32_t count;
};

struct component {
    double share;
    double x, y;       /* the mean */
    double xx, xy, yy; /* the covariance */
};

struct mixture {
    struct component components[MAX_CLUSTERS];
    uint32_t size;
    /* Log-likelihoods, less a constant: of the points, and of the points with their labels. */
    double likelihood, labelled_likelihood;
};

/* The logarithm of a component's weighted density, as a quadratic around its mean. */
struct density {
    double peak, x, y, xx, xy, yy;
};

INLINE double determinant(struct component c)
{
    return c.xx * c.yy - c.xy * c.xy;
}

INLINE struct density density_of(struct component c)
{
    const double inverse = 1 / determinant(c);
    const struct density density = {
        0.5 * log_positive(c.share * c.share * inverse),
        c.x,
        c.y,
        -0.5 * c.yy * inverse,
        c.xy * inverse,
        -0.5 * c.xx * inverse,
    };
    return density;
}

INLINE double4 density_at(const struct density *density, double4 x, double4 y)
{
    const double4 dx = x - density->x;
    const double4 dy = y - density->y;
    return (density->peak + density->yy * dy * dy) + dx * (density->xx * dx + density->xy * dy);
}

/* The M step. */
INLINE struct component component_from(const struct moments *sums, uint32_t points)
{
    const double weight = sum_of(sums->n) + LEAST_WEIGHT;
    const double inverse = 1 / weight;
    struct component c;
    c.share = weight / points;
    c.x = sum_of(sums->x) * inverse;
    c.y = sum_of(sums->y) * inverse;
    c.xx = (sum_of(sums->xx) + RIDGE) * inverse - c.x * c.x;
    c.xy = sum_of(sums->xy) * inverse - c.x * c.y;
    c.yy = (sum_of(sums->yy) + RIDGE) * inverse - c.y * c.y;
    return c;
}

/* The E step: shares the points out among the components, and notes the likelihoods. */
INLINE void expect(struct mixture *mixture, struct points points, struct moments *sums)
{
    const uint32_t size = mixture->size;
    struct density densities[MAX_CLUSTERS];
    for (uint32_t k = 0; k < size; k++) {
        densities[k] = density_of(mixture->components[k]);
        moments_clear(&sums[k]);
    }
    const double4 places = {0, 1, 2, 3};
    double4 tops = splat(0);
    double4 product = splat(1);
    double logs = 0;
    for (uint32_t i = 0; i < points.count; i += 4) {
        const ulong4 real = BITS4(places < splat(points.count - i));
        const double4 x = LOAD4(points.x + i);
        const double4 y = LOAD4(points.y + i);
        double4 weights[MAX_CLUSTERS];
        double4 top = splat(-DBL_MAX);
        for (uint32_t k = 0; k < size; k++) {
            weights[k] = density_at(&densities[k], x, y);
            top = larger(top, weights[k]);
        }
        double4 total = splat(0);
        for (uint32_t k = 0; k < size; k++) {
            weights[k] = exp_negative(weights[k] - top);
            total += weights[k];
        }
        const double4 scale = zero_unless(real, 1.0 / total);
        for (uint32_t k = 0; k < size; k++)
            moments_add(&sums[k], weights[k] * scale, x, y);
        tops += zero_unless(real, top);
        /* A total lies between 1 and 5, so one logarithm serves 256 points without overflow. */
        product *= choose(real, total, splat(1));
        if (i % 256 == 252 || i + 4 >= points.count) {
            logs += log_positive(product_of(product));
            product = splat(1);
        }
    }
    mixture->labelled_likelihood = sum_of(tops);
    mixture->likelihood = mixture->labelled_likelihood + logs;
}

/* Runs EM until it settles, for at most `rounds`. */
INLINE void improve(struct mixture *mixture, struct points points, uint32_t rounds)
{
    double before = -DBL_MAX;
    for (uint32_t done = 0; done < rounds; done++) {
        struct moments sums[MAX_CLUSTERS];
        expect(mixture, points, sums);
        for (uint32_t k = 0; k < mixture->size; k++)
            mixture->components[k] = component_from(&sums[k], points.count);
        if (fabs(mixture->likelihood - before) < TOLERANCE * points.count)
            break;
        before = mixture->likelihood;
    }
}

/* One side (1 or -1) of a component that is cut by a line with the normal (nx, ny). */
INLINE struct component half_beside(struct component c, double nx, double ny, double side)
{
    const double towards_x = c.xx * nx + c.xy * ny;
    const double towards_y = c.xy * nx + c.yy * ny;
    /* The mean of half a Gaussian lies 0.8 standard deviations out. */
    const double step = side * 0.8 / sqrt(towards_x * nx + towards_y * ny);
    const double dx = step * towards_x;
    const double dy = step * towards_y;
    const struct component part = {
        0.5 * c.share, c.x + dx, c.y + dy, c.xx - dx * dx, c.xy - dx * dy, c.yy - dy * dy,
    };
    return part;
}

/* One arm (1 or -1) of a cross: two trends through the same mean. */
INLINE struct component half_across(struct component c, double side)
{
    c.share *= 0.5;
    c.xy = side * 0.8 * sqrt(c.xx * c.yy);
    return c;
}

INLINE struct component half_of(struct component c, uint32_t split, double side)
{
    const double normals[SPLITS - 1][2] = {{1, 0}, {0, 1}, {1, 1}, {1, -1}};
    return split == SPLITS - 1 ? half_across(c, side)
                               : half_beside(c, normals[split][0], normals[split][1], side);
}

INLINE uint32_t widest_component(const struct mixture *mixture)
{
    uint32_t widest = 0;
    double most = 0;
    for (uint32_t k = 0; k < mixture->size; k++) {
        const struct component c = mixture->components[k];
        const double width = c.share * c.share * determinant(c);
        if (width > most) {
            most = width;
            widest = k;
        }
    }
    return widest;
}

/* Turns a fit into one with a component more. */
INLINE void grow(struct mixture *mixture, struct points points)
{
    const struct mixture before = *mixture;
    const uint32_t widest = widest_component(&before);
    for (uint32_t split = 0; split < SPLITS; split++) {
        struct mixture trial = before;
        trial.components[widest] = half_of(before.components[widest], split, 1);
        trial.components[trial.size++] = half_of(before.components[widest], split, -1);
        improve(&trial, points, TRIAL_ROUNDS);
        if (split == 0 || trial.likelihood > mixture->likelihood)
            *mixture = trial;
    }
    improve(mixture, points, MAX_ROUNDS - TRIAL_ROUNDS);
}

/* The integrated completed likelihood criterion. A component has six parameters, but the shares
 * add up to one. */
INLINE double icl(const struct mixture *mixture, struct points points)
{
    return (6 * mixture->size - 1) * log_positive(points.count) - 2 * mixture->labelled_likelihood;
}

/* The mixture of 1 to MAX_CLUSTERS components that has the lowest ICL. */
INLINE struct mixture best_mixture(struct points points)
{
    struct mixture fit = {{{1, 0, 0, 1, 0, 1}}, 1, 0, 0};
    improve(&fit, points, 2);
    struct mixture best = fit;
    while (fit.size < MAX_CLUSTERS) {
        grow(&fit, points);
        if (icl(&fit, points) < icl(&best, points))
            best = fit;
    }
    return best;
}

#endif
