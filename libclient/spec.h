/* Turns a caller's job into the message that opens it, refusing what cannot work. */
#pragma once

#include "proto/frame.h"

#include <inspan.h>

/* Free the message with message_free. */
int spec_create(const inspan_job *job, Wire__Job **spec, inspan_error *error);

/* For a language binding, whose executor is an interpreter: `given` has the path, arguments,
 * environment and limit, and facts that stand for the program and the shared data. */
int spec_create_for(const inspan_job *job, const Wire__Job *given, Wire__Job **spec,
                    inspan_error *error);

/* A copy with a new id; and with this process's directory and environment, unless it has others. */
int spec_complete(const Wire__Job *given, Wire__Job **spec, inspan_error *error);
