#include "cli/inputs/steps.h"

#include "common/util.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MAGNITUDE INT64_C(999999999999999999) /* so that a difference fits too */
#define MAX_SCALE 40

/* digits * 10^exponent */
struct decimal {
    int64_t digits;
    long exponent;
    bool too_long, padded;
};

static void shift(struct decimal *number, int digit)
{
    number->too_long |= llabs(number->digits) > MAX_MAGNITUDE / 10;
    if (!number->too_long)
        number->digits = number->digits * 10 + digit;
}

static size_t parse_digits(const char *text, int sign, struct decimal *number)
{
    size_t count = 0;
    for (; isdigit((unsigned char)text[count]); count++)
        shift(number, sign * (text[count] - '0'));
    return count;
}

static const char *parse_exponent(const char *text, struct decimal *number)
{
    if (tolower((unsigned char)*text) != 'e' ||
        !isdigit((unsigned char)text[text[1] == '-' || text[1] == '+' ? 2 : 1]))
        return text;
    char *end;
    const long exponent = strtol(text + 1, &end, 10);
    if (exponent < -MAX_SCALE || exponent > MAX_SCALE)
        number->too_long = true;
    else
        number->exponent += exponent;
    return end;
}

/* Returns what follows the number, or NULL if there is none. */
static const char *parse_decimal(const char *text, struct decimal *number)
{
    *number = (struct decimal){0};
    const int sign = *text == '-' ? -1 : 1;
    text += *text == '-' || *text == '+';
    const size_t whole = parse_digits(text, sign, number);
    number->padded = whole > 1 && *text == '0';
    text += whole;
    size_t fraction = 0;
    if (*text == '.') {
        fraction = parse_digits(text + 1, sign, number);
        text += 1 + fraction;
    }
    number->exponent = -(long)fraction;
    return whole + fraction > 0 ? parse_exponent(text, number) : NULL;
}

/* Returns how many numbers `text` consists of, or 0. */
static int parse_parts(const char *text, struct decimal parts[3])
{
    for (int count = 1; count <= 3; count++) {
        text = parse_decimal(text, &parts[count - 1]);
        if (!text || (*text && *text != ':'))
            return 0;
        if (!*text++)
            return count;
    }
    return 0;
}

bool steps_is_number(const char *text)
{
    struct decimal parts[3];
    return parse_parts(text, parts) == 1;
}

bool steps_is_range(const char *text)
{
    struct decimal parts[3];
    return parse_parts(text, parts) > 1;
}

/* Gives all three the same exponent. */
static const char *align(struct decimal parts[3])
{
    const long least = MIN(MIN(parts[0].exponent, parts[1].exponent), MIN(parts[2].exponent, 0));
    for (struct decimal *part = parts; part < parts + 3; part++) {
        for (; part->exponent > least; part->exponent--)
            shift(part, 0);
        if (part->padded)
            return "a range's numbers have no leading zeros";
        if (part->too_long || least < -MAX_SCALE)
            return "a range's values may have at most 18 significant digits and 40 decimals";
    }
    return NULL;
}

const char *steps_parse(const char *text, struct steps *steps)
{
    struct decimal parts[3] = {0};
    if (parse_parts(text, parts) != 3)
        return "a range needs a step: START:END:STEP";
    const char *fault = align(parts);
    if (fault)
        return fault;
    const int64_t distance = parts[1].digits - parts[0].digits;
    const int64_t step = parts[2].digits;
    if (step == 0)
        return "the step of START:END:STEP is 0";
    if (distance != 0 && (distance < 0) != (step < 0))
        return "the step of START:END:STEP leads away from the end";
    if (distance != 0 && distance / step == 0)
        return "the first step of START:END:STEP is already past the end";
    *steps = (struct steps){
        .first = parts[0].digits,
        .step = step,
        .scale = (int)-parts[0].exponent,
        .count = (uint64_t)(distance / step) + 1,
    };
    return NULL;
}

void steps_format(const struct steps *steps, uint64_t index, char text[STEPS_TEXT_SIZE])
{
    int64_t value = steps->first + (int64_t)index * steps->step;
    int scale = steps->scale;
    for (; scale > 0 && value % 10 == 0; scale--)
        value /= 10;
    const int length = snprintf(text, STEPS_TEXT_SIZE, "%.*" PRId64, scale + 1, value);
    if (scale == 0)
        return;
    char *point = text + length - scale;
    memmove(point + 1, point, (size_t)scale + 1);
    *point = '.';
}
