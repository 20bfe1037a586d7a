/* Turns the matrix into the job's shared data, doing once for each gene what pairs would repeat. */
#ifndef COEXPRESS_PREPARE_H
#define COEXPRESS_PREPARE_H

#include "matrix.h"
#include "pair/study.h"

/* One block of study->size bytes, for the caller to free. Ends the program if it is too large. */
struct study *prepare_study(const struct matrix *matrix, struct settings settings);

#endif
