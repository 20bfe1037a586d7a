/* The worker's side of the test programs. It fails a package or a setup that gets wrong bytes. */
#pragma once

#include "tests/programs/checked/plan.h"

/* Calls inspan_serve, unless the plan forbids it. */
void serve(const struct plan *given);
