/* Ends a test program whose expectation is not met, with a status that inspan never uses. */
#pragma once

#include <err.h>

#define require(condition, ...) ((condition) ? (void)0 : errx(99, __VA_ARGS__))
