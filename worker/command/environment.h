/* A command's environment: the executor's own, and what describes the attempt. */
#pragma once

#include "libclient/lane.h"
#include "proto/command/command.h"

struct environment {
    struct strings entries;
    size_t common;      /* how many of them all of the lane's commands have */
    struct strings own; /* those of the attempt that are not the invocation's */
    char job[64], variant[32];
};

void environment_init(struct environment *environment, const inspan_task *task, bool has_workdir);
void environment_fini(struct environment *environment);

/* Valid until the next call, and no longer than `invocation`. */
char **environment_for(struct environment *environment, const inspan_task *task,
                       const struct invocation *invocation, const char *temporary);
