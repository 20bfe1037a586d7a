#include "cli/launch/logfile.h"

#include "common/alloc.h"
#include "common/error.h"
#include "common/util.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int logfile_open(const char *directory, inspan_error *error)
{
    char *path = must_format("%s/log", directory);
    const int fd = open(path, O_RDWR | O_CREAT | O_APPEND, 0600);
    const int failure = fd < 0 ? error_system(error, "cannot open %s", path) : 0;
    free(path);
    if (fd >= 0) {
        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
        close(fd);
    }
    return failure;
}

off_t logfile_position(void)
{
    return lseek(STDERR_FILENO, 0, SEEK_END);
}

/* The first lines, since the cause comes before its effects. Open MPI rules its messages off. */
void logfile_quote(off_t position, inspan_error *error)
{
    char text[4 * sizeof error->message];
    const ssize_t size = pread(STDERR_FILENO, text, sizeof text - 1, position);
    text[MAX(size, 0)] = '\0';
    for (char *rest = text; rest;) {
        const char *line = strsep(&rest, "\n");
        if (line[strspn(line, "-* \r")] && !strstr(error->message, line))
            error_set(error, error->code, "%s\n%s", error->message, line);
    }
}
