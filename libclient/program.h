/* The running program, as something that workers can start again. */
#pragma once

#include "proto/frame.h"

#include <inspan.h>

/* What inspan_serve was given, or NULL if it has not been called. */
const inspan_program *program_served(void);
void program_note(const inspan_program *program);

/* The sum of the build ids of the user's own shared libraries, as they were loaded by then. */
uint64_t program_libraries(void);

/* Of the code that this process is running, whatever has become of its file. */
int program_digest(uint8_t digest[DIGEST_BYTES], inspan_error *error);

/* Copies a caller's struct, which may be shorter or longer than this library's. False if it is
 * longer and uses what this library does not know. */
bool copy_sized(void *to, size_t to_size, const void *from, size_t from_size);
