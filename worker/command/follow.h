/* Following a command that has started, until the last of its processes is gone. */
#pragma once

#include "worker/command/capture.h"

/* A descriptor for `follow`, or -1. SIGCHLD must be blocked in all threads. */
int follow_open(void);

/* Passes its output on and reaps its processes, and sets the status, CPU times and peak memory in
 * `result`. Those that the command leaves behind get a moment to finish, and are then ended.
 * `earlier` holds the results of the batch so far, which are sent if this command takes long. */
void follow(int children, pid_t command, struct capture *capture, inspan_buffer *earlier,
            Command__Result *result);
