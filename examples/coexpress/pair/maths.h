/* Vectors of four, and an exp and a log of our own: those of two maths libraries do not agree. */
#ifndef COEXPRESS_MATHS_H
#define COEXPRESS_MATHS_H

#include "dialect.h"

#define LOG_2 0.6931471805599453

INLINE double4 splat(double value)
{
    const double4 all = {value, value, value, value};
    return all;
}

/* A mask is the BITS4 of a comparison. */
INLINE double4 zero_unless(ulong4 mask, double4 value)
{
    return REAL4(mask & BITS4(value));
}

INLINE double4 choose(ulong4 mask, double4 yes, double4 no)
{
    return REAL4((mask & BITS4(yes)) | (~mask & BITS4(no)));
}

INLINE double4 larger(double4 a, double4 b)
{
    return choose(BITS4(a > b), a, b);
}

INLINE double sum_of(double4 value)
{
    double part[4];
    STORE4(value, part);
    return (part[0] + part[1]) + (part[2] + part[3]);
}

INLINE double product_of(double4 value)
{
    double part[4];
    STORE4(value, part);
    return (part[0] * part[1]) * (part[2] * part[3]);
}

/* e^x for x <= 0, to about 1e-11. It stops at e^-60, which keeps slow subnormals out of sums. */
INLINE double4 exp_negative(double4 x)
{
    x = larger(x, splat(-60.0));
    const double rounder = 0x1.8p52; /* adding it leaves the nearest integer in the low bits */
    const double4 twos = x * 1.4426950408889634 + rounder;
    const double4 r = x - (twos - rounder) * LOG_2;
    const double4 r2 = r * r;
    const double4 r4 = r2 * r2;
    const double4 low = (1.0 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
    const double4 middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
    const double4 high = 1.0 / 40320 + r * (1.0 / 362880);
    return REAL4(BITS4(low + r4 * (middle + r4 * high)) + (BITS4(twos) << 52));
}

/* The natural logarithm of a positive, normal number, to about 1e-12. */
INLINE double log_positive(double x)
{
    union {
        double real;
        uint64_t bits;
    } number;
    number.real = x;
    /* x = m * 2^twos with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh s. */
    const uint64_t root_half = 0x3fe6a09e667f3bcdUL;
    const uint64_t moved = number.bits + (0x3ff0000000000000UL - root_half);
    const int twos = (int)(moved >> 52) - 1023;
    number.bits = (moved & 0x000fffffffffffffUL) + root_half;
    const double s = (number.real - 1) / (number.real + 1);
    const double s2 = s * s;
    const double s4 = s2 * s2;
    const double low = (2.0 + s2 * (2.0 / 3)) + s4 * (2.0 / 5 + s2 * (2.0 / 7));
    const double high = (2.0 / 9 + s2 * (2.0 / 11)) + s4 * (2.0 / 13);
    return twos * LOG_2 + s * (low + s4 * s4 * high);
}

#endif
