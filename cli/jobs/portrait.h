/* What `inspan status` shows of one job. */
#pragma once

#include "cli/jobs/errand.h"

/* An errand's `act`. */
int portrait_print(const struct errand *errand, struct session *session, struct job *job);
