/* Reading the environment and the kernel's small files. What is missing reads as empty or zero. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As much of the file as fits. Returns `out`. */
char *system_read(char *out, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* The number after `key`, on the first line of `text` that starts with it. */
uint64_t system_field(const char *text, const char *key);

/* The value of a variable that holds nothing but a decimal number. */
uint64_t system_variable(const char *name);

/* Whether an entry of an environment matches one of `patterns`, which end in NULL: a name with its
 * "=", or the start of many names. */
bool system_entry_matches(const char *entry, const char *const *patterns);

/* The smaller of two limits, where zero is no limit. */
uint64_t system_tighter(uint64_t a, uint64_t b);
