#include "proto/command/values.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SEED_BITS 31
#define SEED_MASK ((UINT64_C(1) << SEED_BITS) - 1)

/* The next number of SplitMix64. */
static uint64_t next_key(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* Each step can be undone, so this is a permutation of the numbers up to SEED_MASK. */
static uint64_t shuffle(uint64_t seed, uint64_t n)
{
    for (int round = 0; round < 4; round++) {
        n = (n + next_key(&seed)) * UINT64_C(0x2c1b3c6d) & SEED_MASK;
        n ^= n >> 15;
    }
    return n;
}

/* Stored results were made with these numbers, so they must never change. Many programs take no
 * more than 31 bits, and some take 0 to mean the time of day. */
uint64_t command_seed(uint64_t seed, uint64_t index)
{
    uint64_t low = index % SEED_MASK + 1;
    do
        low = shuffle(seed, low);
    while (low == 0);
    return index / SEED_MASK << SEED_BITS | low;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void add_stem(struct string *out, const char *path)
{
    const char *dot = strrchr(base_name(path), '.');
    string_add(out, path, dot ? (size_t)(dot - path) : strlen(path));
}

/* As dirname(1) has it. */
static void add_directory(struct string *out, const char *path)
{
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    while (size > 0 && path[size - 1] != '/')
        size--;
    while (size > 1 && path[size - 1] == '/')
        size--;
    string_add(out, size ? path : ".", size ? size : 1);
}

static void add_number(struct string *out, uint64_t number)
{
    char digits[24];
    string_add(out, digits, (size_t)snprintf(digits, sizeof digits, "%" PRIu64, number));
}

size_t values_count(const struct values *values, const struct hole *hole)
{
    return hole_is_line(hole) ? values->line_count : 1;
}

void values_add(const struct values *values, const struct hole *hole, size_t n, struct string *out)
{
    switch (hole->source) {
    case SOURCE_LINE:
        string_add_text(out, values->lines[n]);
        break;
    case SOURCE_STEM:
        add_stem(out, values->lines[n]);
        break;
    case SOURCE_BASE:
        string_add_text(out, base_name(values->lines[n]));
        break;
    case SOURCE_DIRECTORY:
        add_directory(out, values->lines[n]);
        break;
    case SOURCE_BASE_STEM:
        add_stem(out, base_name(values->lines[n]));
        break;
    case SOURCE_INDEX:
        add_number(out, values->index);
        break;
    case SOURCE_NUMBER:
        add_number(out, values->index + 1);
        break;
    case SOURCE_SEED:
        add_number(out, command_seed(values->seed, values->index));
        break;
    case SOURCE_COLUMN:
        string_add_text(out, values->columns[hole->column]);
        break;
    }
}

void values_fill(const struct values *values, const struct pattern *pattern, struct strings *words)
{
    struct string word = {0};
    const char *text = pattern->text.data;
    for (size_t i = 0; i < pattern->count; i++, text += strlen(text) + 1) {
        string_add_text(&word, text);
        for (size_t n = 0; n < values_count(values, &pattern->holes[i]); n++) {
            if (n > 0)
                strings_add(words, string_take(&word));
            values_add(values, &pattern->holes[i], n, &word);
        }
    }
    string_add_text(&word, text);
    strings_add(words, string_take(&word));
}
