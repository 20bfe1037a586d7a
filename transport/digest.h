/* Telling programs apart by their contents. */
#pragma once

#include "proto/frame.h"

#include <inspan/error.h>

/* The SHA-256 of a file. */
int digest_file(const char *path, uint8_t digest[DIGEST_BYTES], inspan_error *error);
