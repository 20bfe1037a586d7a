#include "prepare.h"

#include "die.h"
#include "pair/samples.h"

#include <inspan.h>
#include <string.h>

static void *place(struct study *study, uint32_t offset)
{
    return (char *)study + offset;
}

static struct study *lay_out(const struct matrix *matrix, struct settings settings)
{
    const size_t genes = matrix->gene_count;
    const size_t stride = (matrix->sample_count + 3) / 4 * 4;
    const bool ordered = settings.spearman || settings.drop_outliers;
    const size_t values_at = (sizeof(struct study) + 63) / 64 * 64;
    const size_t present_at = values_at + genes * stride * sizeof(double);
    const size_t order_at = present_at + genes * sizeof(uint32_t);
    const size_t name_starts_at = order_at + (ordered ? genes * stride * sizeof(uint32_t) : 0);
    size_t size = name_starts_at + (genes + 1) * sizeof(uint32_t);
    for (size_t i = 0; i < genes; i++)
        size += strlen(matrix->genes[i].name) + 1;
    if (size > INSPAN_MAX_BYTES)
        errx(EXIT_USAGE,
             "%zu genes by %zu samples take %zu MiB, but a job can share %zu MiB; "
             "filter out some genes",
             genes, matrix->sample_count, size >> 20, INSPAN_MAX_BYTES >> 20);

    struct study *study = or_die(calloc(1, size));
    *study = (struct study){
        .settings = settings,
        .genes = (uint32_t)genes,
        .samples = (uint32_t)matrix->sample_count,
        .stride = (uint32_t)stride,
        .values_at = (uint32_t)values_at,
        .present_at = (uint32_t)present_at,
        .order_at = ordered ? (uint32_t)order_at : 0,
        .name_starts_at = (uint32_t)name_starts_at,
        .size = (uint32_t)size,
    };
    return study;
}

/* Scales the row by a power of two, which rounds nothing and keeps sums of squares in range.
 * Returns how many values are present. */
static uint32_t copy_row(const struct study *study, const double *from, double *to)
{
    double largest = 0;
    for (uint32_t i = 0; i < study->samples; i++)
        largest = fmax(largest, fabs(from[i]));
    int twos;
    frexp(largest, &twos);
    uint32_t present = 0;
    for (uint32_t i = 0; i < study->stride; i++) {
        const bool missing = i >= study->samples || isnan(from[i]);
        to[i] = missing ? NAN : ldexp(from[i], -twos);
        present += !missing;
    }
    return present;
}

static int by_value(const void *left, const void *right, void *row)
{
    const uint32_t i = *(const uint32_t *)left;
    const uint32_t j = *(const uint32_t *)right;
    const double *values = row;
    if (values[i] != values[j])
        return values[i] < values[j] ? -1 : 1;
    return (i > j) - (i < j);
}

static void sort_row(const struct study *study, double *values, uint32_t *order)
{
    uint32_t present = 0;
    for (uint32_t i = 0; i < study->samples; i++)
        if (!isnan(values[i]))
            order[present++] = i;
    qsort_r(order, present, sizeof *order, by_value, values);
}

static void add_rows(struct study *study, const struct matrix *matrix)
{
    uint32_t *present = place(study, study->present_at);
    uint8_t *unlabelled = or_die(calloc(study->stride, 1));
    for (uint32_t i = 0; i < study->genes; i++) {
        const size_t row = (size_t)i * study->stride;
        double *values = (double *)place(study, study->values_at) + row;
        present[i] = copy_row(study, matrix->genes[i].values, values);
        if (study->order_at)
            sort_row(study, values, (uint32_t *)place(study, study->order_at) + row);
        if (study->settings.spearman && !settings_select(study->settings))
            rank_within(study_gene(study, i), unlabelled, 0, values);
    }
    free(unlabelled);
}

static void add_names(struct study *study, const struct matrix *matrix)
{
    uint32_t *starts = place(study, study->name_starts_at);
    starts[0] = study->name_starts_at + (study->genes + 1) * (uint32_t)sizeof *starts;
    for (uint32_t i = 0; i < study->genes; i++) {
        char *end = stpcpy(place(study, starts[i]), matrix->genes[i].name);
        *end++ = '\t';
        starts[i + 1] = (uint32_t)(end - (char *)study);
    }
}

struct study *prepare_study(const struct matrix *matrix, struct settings settings)
{
    struct study *study = lay_out(matrix, settings);
    add_rows(study, matrix);
    add_names(study, matrix);
    return study;
}
