#include "transport/digest.h"

#include "common/error.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

int digest_file(const char *path, uint8_t digest[DIGEST_BYTES], inspan_error *error)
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
