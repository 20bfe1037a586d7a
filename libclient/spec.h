/* Turns a caller's job into the message that opens it, refusing what cannot work. */
#pragma once

#include "proto/frame.h"

#include <inspan.h>

/* Free the message with message_free. */
int spec_create(const inspan_job *job, Wire__Job **spec, inspan_error *error);

/* A copy with a new id; and with this process's directory and environment, unless it has others. */
int spec_complete(const Wire__Job *given, Wire__Job **spec, inspan_error *error);
