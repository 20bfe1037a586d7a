/* Quantities as people write and read them. */
#pragma once

#include <inspan/error.h>

#include <stddef.h>
#include <stdint.h>

/* Reads "250ms", "1.5s" or "1h30m": the units are ms, s, m, h and d, and one is required. `option`
 * names the value in the error. */
int units_parse_duration(const char *option, const char *text, uint64_t *ms, inspan_error *error);

/* Reads a decimal number from 1 to `most`. */
int units_parse_count(const char *option, const char *text, unsigned most, unsigned *count,
                      inspan_error *error);

/* The same for any range. `number` is set only on success. */
int units_parse_integer(const char *option, const char *text, long long least, long long most,
                        long long *number, inspan_error *error);

/* Reads "512M", "1.5G" or "4GiB": the units are B, K, M, G and T, each 1024 of the last, and one is
 * required. */
int units_parse_size(const char *option, const char *text, uint64_t *bytes, inspan_error *error);

/* Returned by value, for use as an argument: printf("%s", units_size(bytes).text). */
struct quantity {
    char text[48];
};

struct quantity units_duration(double seconds);                 /* "3m20s" */
struct quantity units_size(double bytes);                       /* "1.5 GiB" */
struct quantity units_rate(double per_second);                  /* "2.1M/s" */
struct quantity units_count(long long count, const char *noun); /* "1 core", "2 cores" */
