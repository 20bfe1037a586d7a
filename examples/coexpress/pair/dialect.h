/* What differs between C and OpenCL C. Everything else in this folder compiles as both.
 *
 * A pair gives the same bits on every device, because the arithmetic keeps to what both languages
 * round correctly (+, -, *, / and sqrt on doubles), nothing is contracted into a fused
 * multiply-add, and every sum is four interleaved partial sums that are joined in one order. */
#ifndef COEXPRESS_DIALECT_H
#define COEXPRESS_DIALECT_H

#ifdef __OPENCL_VERSION__

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

typedef uchar uint8_t;
typedef uint uint32_t;
typedef ulong uint64_t;

#define GLOBAL __global
#define INLINE static inline
#define LOAD4(from) vload4(0, from)
#define STORE4(value, to) vstore4(value, 0, to)
#define BITS4(value) as_ulong4(value)
#define REAL4(bits) as_double4(bits)

#else

/* GCC ignores the pragma for contraction, so the build passes -ffp-contract=off. */
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 2
#error "with -ffast-math or x87 arithmetic, CPU lanes would not agree with OpenCL lanes"
#endif

typedef double double4 __attribute__((vector_size(32)));
typedef uint64_t ulong4 __attribute__((vector_size(32)));
typedef double unaligned4 __attribute__((vector_size(32), aligned(8)));

#define GLOBAL
/* Inlined, so that it is compiled for the instruction set of its caller. */
#define INLINE static inline __attribute__((always_inline))
#define LOAD4(from) (*(const unaligned4 *)(from))
#define STORE4(value, to) (*(unaligned4 *)(to) = (value))
#define BITS4(value) ((ulong4)(value))
#define REAL4(bits) ((double4)(bits))

#endif

#endif
