/* Ranges START:END:STEP of decimal numbers, counted exactly. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STEPS_TEXT_SIZE 64

/* The values are (first + i * step) / 10^scale. */
struct steps {
    int64_t first, step;
    int scale;
    uint64_t count;
};

/* Whether `text` is a number such as -1.5 or 2e-3. */
bool steps_is_number(const char *text);

/* Whether `text` is two or three such numbers between colons. */
bool steps_is_range(const char *text);

/* For such a text; returns NULL, or what is wrong with it. */
const char *steps_parse(const char *text, struct steps *steps);

/* Without an exponent or needless zeros. */
void steps_format(const struct steps *steps, uint64_t index, char text[STEPS_TEXT_SIZE]);
