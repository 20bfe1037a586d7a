/* The whole of one pair's work, for CPU and OpenCL lanes alike. */
#ifndef COEXPRESS_PAIR_H
#define COEXPRESS_PAIR_H

#include "clusters.h"
#include "samples.h"

struct workspace {
    struct gene a, b;
    uint32_t stride;
    GLOBAL double *x, *y;
    GLOBAL uint8_t *labels;
};

/* Labels the samples, and returns how many clusters they form: 0 if there is nothing to correlate.
 */
INLINE uint32_t label_samples(struct settings settings, const struct workspace *w)
{
    uint32_t count = label_common(w->a, w->b, w->stride, w->labels);
    if (settings.drop_outliers && count >= settings.min_samples)
        count = drop_outliers(w->a, w->b, w->labels, count);
    if (count < settings.min_samples)
        return 0;
    if (!settings.clusters)
        return 1;
    if (!standardise(w->a.values, w->labels, count, w->x) ||
        !standardise(w->b.values, w->labels, count, w->y))
        return 0;
    const struct points points = {w->x, w->y, count};
    return label_clusters(points, w->labels);
}

INLINE struct edge correlate_cluster(struct settings settings, const struct workspace *w,
                                     uint32_t cluster)
{
    if (settings.spearman) {
        rank_within(w->a, w->labels, cluster, w->x);
        rank_within(w->b, w->labels, cluster, w->y);
    }
    keep_cluster(settings.spearman ? w->x : w->a.values, w->labels, cluster, w->stride, w->x);
    struct edge edge = correlate(w->x, settings.spearman ? w->y : w->b.values, w->stride);
    edge.cluster = cluster;
    return edge;
}

INLINE bool edge_counts(struct settings settings, struct edge edge)
{
    return edge.samples >= settings.min_samples && fabs(edge.r) >= settings.threshold;
}

/* Writes the pair's edges, at most study_slots(), and returns how many. `scratch` has room for
 * study_scratch() doubles. */
INLINE uint32_t pair_edges(GLOBAL const struct study *study, struct pair pair,
                           GLOBAL double *scratch, GLOBAL struct edge *edges)
{
    const struct settings settings = study->settings;
    struct workspace w;
    w.a = study_gene(study, pair.a);
    w.b = study_gene(study, pair.b);
    w.stride = study->stride;
    w.x = scratch;
    w.y = w.x + w.stride;
    w.labels = (GLOBAL uint8_t *)(w.y + w.stride);

    const bool complete = w.a.present == study->samples && w.b.present == study->samples;
    if (!settings_select(settings) && (complete || !settings.spearman)) {
        const struct edge edge = correlate(w.a.values, w.b.values, w.stride);
        edges[0] = edge;
        return edge_counts(settings, edge);
    }

    const uint32_t clusters = label_samples(settings, &w);
    uint32_t found = 0;
    for (uint32_t cluster = 1; cluster <= clusters; cluster++) {
        const struct edge edge = correlate_cluster(settings, &w, cluster);
        if (edge_counts(settings, edge))
            edges[found++] = edge;
    }
    return found;
}

#endif
