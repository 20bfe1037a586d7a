/* The expression matrix: a header that names the samples, then a row for each gene. */
#ifndef COEXPRESS_MATRIX_H
#define COEXPRESS_MATRIX_H

#include <stddef.h>

struct matrix_gene {
    char *name;
    double *values; /* one for each sample; NaN where missing */
    size_t line;
};

struct matrix {
    struct matrix_gene *genes;
    size_t gene_count;
    size_t sample_count;
};

/* Gives at least one gene and one sample. A file that is wrong or ambiguous ends the program with
 * the line, the cause and EXIT_USAGE. */
struct matrix matrix_read(const char *path);
void matrix_fini(struct matrix *matrix);

#endif
