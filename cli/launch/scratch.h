/* Folders for the files that MPI makes, which it leaves behind when it is killed. Having its own
 * also keeps a launch from racing with others that make and remove MPI's common folder. */
#pragma once

#include <limits.h>

/* In the temporary folder: what mpirun runs in place of ssh. It would remove a file at the top. */
#define AGENT_FOLDER "agent"
#define AGENT_FILE AGENT_FOLDER "/script"

/* A path is empty where there is no such folder; MPI then uses its default. */
struct scratch {
    char temporary[PATH_MAX];
    char memory[PATH_MAX]; /* for shared memory */
};

/* In `chosen` unless that is NULL, else in $TMPDIR or /tmp. */
void scratch_make_temporary(struct scratch *scratch, const char *chosen);
void scratch_make_memory(struct scratch *scratch);

/* Removes the folders with all that they hold. */
void scratch_remove(struct scratch *scratch);
