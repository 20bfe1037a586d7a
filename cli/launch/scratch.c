#include "cli/launch/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "/inspan-mpi."
#define TEMPLATE PREFIX "XXXXXX"

static void make_folder(char path[PATH_MAX], const char *parent)
{
    snprintf(path, PATH_MAX, "%s" TEMPLATE, parent);
    if (!mkdtemp(path))
        path[0] = '\0';
}

void scratch_make_temporary(struct scratch *scratch, const char *chosen)
{
    const char *parent = chosen ? chosen : getenv("TMPDIR");
    make_folder(scratch->temporary, parent && *parent == '/' ? parent : P_tmpdir);
}

void scratch_make_memory(struct scratch *scratch)
{
    make_folder(scratch->memory, "/dev/shm");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    remove(path);
    return 0;
}

/* The path may come from a file, so it must look like one of ours. */
static void remove_folder(char *path)
{
    const char *name = strrchr(path, '/');
    if (name && strncmp(name, PREFIX, strlen(PREFIX)) == 0)
        nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    path[0] = '\0';
}

void scratch_remove(struct scratch *scratch)
{
    remove_folder(scratch->temporary);
    remove_folder(scratch->memory);
}
