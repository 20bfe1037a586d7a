/* A private working directory for each test, and the files and processes that tests make in it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534
#define SANDBOXED(test) cmocka_unit_test_setup_teardown(test, sandbox_enter, sandbox_leave)

static char sandbox[PATH_MAX];

/* The environment is left empty but for a PATH that has only the sandbox, so that no test meets a
 * real scheduler or cluster. */
static inline int sandbox_enter(void **state)
{
    char name[] = P_tmpdir "/inspan-test-XXXXXX";
    if (!mkdtemp(name) || !realpath(name, sandbox) || clearenv() != 0)
        return -1;
    umask(022);
    setenv("PATH", sandbox, 1);
    return chdir(sandbox);
}

static inline int sandbox_remove(const char *path, const struct stat *status, int kind,
                                 struct FTW *place)
{
    return remove(path);
}

static inline int sandbox_leave(void **state)
{
    return chdir("/") || nftw(sandbox, sandbox_remove, 8, FTW_DEPTH | FTW_PHYS);
}

static inline void put_file(const char *path, const char *text, mode_t mode)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    assert_true(fd >= 0);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    close(fd);
}

static inline bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static inline int exit_status_of(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static inline void need_root(void)
{
    if (geteuid() != 0)
        skip();
}
