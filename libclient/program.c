#include "libclient/program.h"

#include "common/error.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <unistd.h>

#define OWN_PATH "/proc/self/exe"

static inspan_program served;
static bool has_served;

const inspan_program *program_served(void)
{
    return has_served ? &served : NULL;
}

void program_note(const inspan_program *program)
{
    served = *program;
    has_served = true;
}

static int digest_file(const char *path, uint8_t digest[DIGEST_BYTES], inspan_error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot read the program %s", path);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool hashed = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    uint8_t bytes[16 * KIB];
    ssize_t got = 0;
    while (hashed && (got = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes))) > 0)
        hashed = EVP_DigestUpdate(context, bytes, (size_t)got);
    int code = got < 0 ? error_system(error, "cannot read the program %s", path) : 0;
    if (code == 0 && !(hashed && EVP_DigestFinal_ex(context, digest, NULL)))
        code = error_set(error, INSPAN_ESYSTEM, "OpenSSL cannot hash the program %s", path);
    EVP_MD_CTX_free(context);
    close(fd);
    return code;
}

int program_digest(const char *path, uint8_t digest[DIGEST_BYTES], inspan_error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint8_t own[DIGEST_BYTES];
    static int own_code = INSPAN_ESYSTEM;
    if (path)
        return digest_file(path, digest, error);
    pthread_mutex_lock(&lock);
    if (own_code != 0)
        own_code = digest_file(OWN_PATH, own, error);
    const int code = own_code;
    memcpy(digest, own, sizeof own);
    pthread_mutex_unlock(&lock);
    return code;
}

bool copy_sized(void *to, size_t to_size, const void *from, size_t from_size)
{
    memset(to, 0, to_size);
    if (!from)
        return true;
    memcpy(to, from, MIN(to_size, from_size));
    for (size_t i = to_size; i < from_size; i++)
        if (((const uint8_t *)from)[i])
            return false;
    return true;
}
