/* The job's shared data, and what a pair yields. The layouts are the same on hosts and devices. */
#ifndef COEXPRESS_STUDY_H
#define COEXPRESS_STUDY_H

#include "dialect.h"

#define MAX_CLUSTERS 5

struct settings {
    double threshold;
    uint32_t min_samples;
    uint32_t spearman;
    uint32_t drop_outliers;
    uint32_t clusters;
};

/* The head of the shared data. The arrays follow it, at these offsets in bytes. */
struct study {
    struct settings settings;
    uint32_t genes;
    uint32_t samples;
    uint32_t stride;         /* the samples, and missing ones up to a multiple of four */
    uint32_t values_at;      /* double[genes][stride], NaN where missing */
    uint32_t present_at;     /* uint32_t[genes]: how many values are not missing */
    uint32_t order_at;       /* uint32_t[genes][stride], if the settings need it */
    uint32_t name_starts_at; /* uint32_t[genes + 1]: the offset of each name, which ends in a tab */
    uint32_t size;           /* of it all */
};

struct gene {
    GLOBAL const double *values;
    GLOBAL const uint32_t *order; /* the samples that are present, by rising value */
    uint32_t present;
};

/* Genes a and b, with b < a. Pairs are numbered in the order (1,0), (2,0), (2,1), ... */
struct pair {
    uint32_t a, b;
};

struct edge {
    double r;
    uint32_t samples; /* 0: no edge */
    uint32_t cluster;
};

/* Whether samples are chosen by their values. If not, Spearman's study holds each gene's ranks
 * instead of its values. */
INLINE bool settings_select(struct settings settings)
{
    return settings.drop_outliers || settings.clusters;
}

INLINE GLOBAL const void *study_at(GLOBAL const struct study *study, uint32_t offset)
{
    return (GLOBAL const uint8_t *)study + offset;
}

INLINE struct gene study_gene(GLOBAL const struct study *study, uint32_t index)
{
    const uint64_t row = (uint64_t)index * study->stride;
    struct gene gene;
    gene.values = (GLOBAL const double *)study_at(study, study->values_at) + row;
    gene.order = (GLOBAL const uint32_t *)study_at(study, study->order_at) + row;
    gene.present = ((GLOBAL const uint32_t *)study_at(study, study->present_at))[index];
    return gene;
}

/* The most edges that one pair can yield. */
INLINE uint32_t study_slots(GLOBAL const struct study *study)
{
    return study->settings.clusters ? MAX_CLUSTERS : 1;
}

/* How many doubles of scratch a pair needs: two rows, and a byte for each sample. */
INLINE uint64_t study_scratch(GLOBAL const struct study *study)
{
    return 2 * (uint64_t)study->stride + (study->stride + 7) / 8;
}

INLINE uint64_t pairs_among(uint64_t genes)
{
    return genes * (genes - 1) / 2;
}

INLINE struct pair pair_at(uint64_t index)
{
    uint64_t a = (uint64_t)sqrt(2 * (double)index);
    while (pairs_among(a + 1) <= index)
        a++;
    const struct pair pair = {(uint32_t)a, (uint32_t)(index - pairs_among(a))};
    return pair;
}

#endif
