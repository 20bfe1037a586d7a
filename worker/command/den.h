/* A lane's private folder on its node. It holds the commands' TMPDIR, and a link to the temporary
 * file of --output while there is one. Its executor keeps it locked, so that the next one can tell
 * and clear what a killed executor has left. */
#pragma once

#include <inspan/error.h>

#include <sys/stat.h>

/* Zeroed, it is closed. */
struct den {
    char *path, *temporary;
    int fd;
    struct stat empty; /* `temporary`, as it was made */
};

/* Makes it in $TMPDIR if this node has that, and otherwise in the system's. */
int den_open(struct den *den, inspan_error *error);

/* Removes it, and the file that it links to. */
void den_close(struct den *den);

/* Makes `temporary` as good as new, which takes one system call if nothing has touched it. */
int den_renew(struct den *den, inspan_error *error);

/* Notes an absolute path to be removed with the den; NULL forgets it. */
void den_note(const struct den *den, const char *path);
