/* inspan.conf: the site's file, then the user's, then INSPAN_KEY in the environment. A later value
 * replaces an earlier one. docs/admin.md lists the keys. */
#pragma once

#include <inspan/error.h>

#include <stdbool.h>

enum setting {
    SETTING_LAUNCHER,
    SETTING_MPIRUN,
    SETTING_MPIRUN_OPTIONS,
    SETTING_SRUN,
    SETTING_SRUN_OPTIONS,
    SETTING_ROOT,
    SETTING_TMPDIR,
    SETTING_PORTS,
    SETTING_INTERFACE,
    SETTING_MAX_RANKS,
    SETTING_MAX_LOCAL_CPUS,
    SETTING_MAX_ALLOCATIONS,
    SETTING_COUNT,
};

struct settings {
    char *values[SETTING_COUNT]; /* checked; NULL where nothing is set */
};

/* Gives INSPAN_EINVAL, naming the file and line or the variable, for whatever it does not
 * understand. Either way the caller ends with settings_fini. */
int settings_read(struct settings *settings, inspan_error *error);
void settings_fini(struct settings *settings);

/* The value of a max_ key; UINT_MAX if it is not set. */
unsigned settings_cap(const struct settings *settings, enum setting key);

/* Reads "A" or "A-B". */
bool settings_parse_ports(const char *text, unsigned *first, unsigned *last);
