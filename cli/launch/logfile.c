#include "cli/launch/logfile.h"

#include "common/error.h"
#include "common/util.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int logfile_open(const char *path, inspan_error *error)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_APPEND, 0600);
    const int failure = fd < 0 ? error_system(error, "cannot open %s", path) : 0;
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

bool logfile_read_line(off_t *position, char *line, size_t size)
{
    const ssize_t got = pread(STDERR_FILENO, line, size - 1, *position);
    const char *end = got > 0 ? memchr(line, '\n', (size_t)got) : NULL;
    if (!end && got < (ssize_t)size - 1)
        return false;
    const ssize_t length = end ? end - line : got;
    line[length] = '\0';
    *position += length + (end != NULL);
    return true;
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
