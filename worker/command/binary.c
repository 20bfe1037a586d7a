#include "worker/command/binary.h"

#include "common/error.h"
#include "common/smallfile.h"
#include "transport/digest.h"

void binary_expect(struct binary *binary, const uint8_t *digest)
{
    static const char *const systems[] = {"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"};
    binary->digest = digest;
    for (size_t i = 0; i < COUNT_OF(systems); i++)
        if (strncmp(binary->path, systems[i], strlen(systems[i])) == 0)
            binary->digest = NULL;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

int binary_check(struct binary *binary, inspan_error *error)
{
    if (!binary->digest)
        return 0;
    struct stat now;
    if (stat(binary->path, &now) != 0)
        return error_system(error, "cannot start %s", binary->path);
    if (is_same_file(&now, &binary->checked))
        return 0;
    uint8_t digest[DIGEST_BYTES];
    const int code = digest_file(binary->path, digest, error);
    if (code != 0)
        return code;
    if (memcmp(digest, binary->digest, sizeof digest) != 0)
        return error_set(error, INSPAN_ECHANGED,
                         "%s differs from the program that the job began with: it was rebuilt, or "
                         "this node has another copy",
                         binary->path);
    binary->checked = now;
    return 0;
}

bool binary_is_text(const char *path)
{
    char start[128];
    const ssize_t size = smallfile_read(path, start, sizeof start);
    return size >= 0 && strlen(start) == (size_t)size;
}
