/* Filling a pattern's holes from one package. */
#pragma once

#include "proto/command/pattern.h"

struct values {
    char **columns;
    char **lines;
    size_t line_count;
    uint64_t index, seed; /* the template's seed */
};

/* {seed}: not 0, distinct for each index, and below 2^31 for the first 2^31 - 1 of them. */
uint64_t command_seed(uint64_t seed, uint64_t index);

/* How many values the hole takes: one, or one for each line. */
size_t values_count(const struct values *values, const struct hole *hole);

/* Adds the `n`th of them to `out`. */
void values_add(const struct values *values, const struct hole *hole, size_t n, struct string *out);

/* Adds new strings to `words`: one, and one more between any two values of a hole. */
void values_fill(const struct values *values, const struct pattern *pattern, struct strings *words);
