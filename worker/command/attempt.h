/* One attempt at one command, and what a lane keeps from one to the next. */
#pragma once

#include "worker/command/binary.h"
#include "worker/command/capture.h"
#include "worker/command/den.h"
#include "worker/command/environment.h"

struct runner {
    struct command *command;
    struct binary binary; /* without a path if each package has to look for its own */
    struct environment environment;
    struct capture capture;
    struct den den; /* under the warden's lock */
    int children;   /* see follow.h */
    char host[HOST_NAME_MAX + 1];
};

/* The executor's `work`. A failure to start that is not the package's own is INSPAN_ESETUP. */
int attempt_run(inspan_task *task, inspan_bytes package, inspan_buffer *result);
