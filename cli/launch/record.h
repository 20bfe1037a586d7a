/* What a supervisor keeps in the cluster directory, for `inspan up` and `down` to read. */
#pragma once

#include "cli/launch/launch.h"

#define BROKER_CLAIM "broker"
#define SUPERVISOR_CLAIM "supervisor"

struct record {
    char host[HOST_NAME_MAX + 1];
    struct process supervisor;
    struct launch launch;
    struct shape shape; /* as it was asked for */
    struct words resources;
    bool until_idle;
};

/* Says that this process supervises `launch`. Readers see the whole record or none. */
int record_write(const struct plan *plan, const struct launch *launch, inspan_error *error);

/* False, and a zeroed record, if there is none. End it with record_fini. */
bool record_read(const char *directory, struct record *record);
void record_fini(struct record *record);

/* Whether its supervisor is a running process of this host. */
bool record_is_running_here(const struct record *record);

/* Also removes any wish. */
void record_remove(const char *directory);

/* What a supervisor has been asked to do; a later one overrides an earlier. */
enum wish {
    WISH_NONE,
    WISH_DRAIN,
    WISH_DOWN,
};

/* A file stands in for a signal, where the supervisor is on another host. */
void record_leave_wish(const char *directory, enum wish wish);
enum wish record_read_wish(const char *directory);
