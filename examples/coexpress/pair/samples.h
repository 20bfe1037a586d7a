/* Which of a pair's samples count, and their ranks.
 *
 * Each sample has a label: 0 if it is left out, or else its cluster. Each gene was sorted once, by
 * the client, so ranks and quartiles within any set of samples take one walk and no sort. */
#ifndef COEXPRESS_SAMPLES_H
#define COEXPRESS_SAMPLES_H

#include "study.h"

/* Labels with 1 the samples that both genes have, and returns how many. */
INLINE uint32_t label_common(struct gene a, struct gene b, uint32_t stride, GLOBAL uint8_t *labels)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < stride; i++) {
        const uint8_t common = !isnan(a.values[i] + b.values[i]);
        labels[i] = common;
        count += common;
    }
    return count;
}

struct fences {
    double low, high;
};

/* 1.5 interquartile ranges beyond the quartiles of the `count` samples that are labelled 1. */
INLINE struct fences find_fences(struct gene gene, GLOBAL const uint8_t *labels, uint32_t count)
{
    uint32_t at = 0;
    uint32_t seen = 0;
    while (seen <= count / 4)
        seen += labels[gene.order[at++]];
    const double lower = gene.values[gene.order[at - 1]];
    while (seen <= 3 * count / 4)
        seen += labels[gene.order[at++]];
    const double upper = gene.values[gene.order[at - 1]];
    const double reach = 1.5 * (upper - lower);
    const struct fences fences = {lower - reach, upper + reach};
    return fences;
}

/* Returns how many labelled samples it dropped. */
INLINE uint32_t drop_beyond(struct fences fences, struct gene gene, GLOBAL uint8_t *labels)
{
    uint32_t dropped = 0;
    for (uint32_t at = 0; at < gene.present && gene.values[gene.order[at]] < fences.low; at++) {
        dropped += labels[gene.order[at]];
        labels[gene.order[at]] = 0;
    }
    for (uint32_t at = gene.present; at-- > 0 && gene.values[gene.order[at]] > fences.high;) {
        dropped += labels[gene.order[at]];
        labels[gene.order[at]] = 0;
    }
    return dropped;
}

/* Returns how many of the `count` samples are left. */
INLINE uint32_t drop_outliers(struct gene a, struct gene b, GLOBAL uint8_t *labels, uint32_t count)
{
    const struct fences for_a = find_fences(a, labels, count);
    const struct fences for_b = find_fences(b, labels, count);
    count -= drop_beyond(for_a, a, labels);
    return count - drop_beyond(for_b, b, labels);
}

/* Gives each sample of `cluster` its rank among them, from 0; ties get their mean rank. Other
 * places of `ranks` mean nothing. It may be the gene's own values. */
INLINE void rank_within(struct gene gene, GLOBAL const uint8_t *labels, uint32_t cluster,
                        GLOBAL double *ranks)
{
    uint32_t below = 0;
    for (uint32_t start = 0, end = 1; start < gene.present; start = end++) {
        const uint32_t sample = gene.order[start];
        uint32_t tied = labels[sample] == cluster;
        while (end < gene.present && gene.values[gene.order[end]] == gene.values[sample])
            tied += labels[gene.order[end++]] == cluster;
        const double rank = 0.5 * (double)(2 * below + tied - 1);
        ranks[sample] = rank;
        for (uint32_t at = start + 1; at < end; at++)
            ranks[gene.order[at]] = rank;
        below += tied;
    }
}

/* Copies a row, with NaN for the samples that are not of `cluster`. */
INLINE void keep_cluster(GLOBAL const double *from, GLOBAL const uint8_t *labels, uint32_t cluster,
                         uint32_t stride, GLOBAL double *to)
{
    for (uint32_t i = 0; i < stride; i++)
        to[i] = from[i] + (labels[i] == cluster ? 0.0 : (double)NAN);
}

#endif
