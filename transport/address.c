/* The address and the key of a cluster directory. Both are believed only if they are our own.
 *
 * The address is lines of "name value"; readers pass over names that they do not know. */
#include "transport/directory.h"

#include "common/error.h"
#include "common/smallfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define ADDRESS_TEXT_BYTES 2048

/* Returns the length; INSPAN_ENOTFOUND if there is no such file; or another negative code. */
static int read_own(const char *directory, const char *name, mode_t forbidden, char *text,
                    size_t size, inspan_error *error)
{
    char path[PATH_MAX];
    const int fd = smallfile_path(path, directory, name) == 0
                       ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                       : -1;
    struct stat status;
    int result = fd >= 0 && fstat(fd, &status) == 0 ? (int)smallfile_read_fd(fd, text, size) : -1;
    if (result >= 0) {
        if (status.st_uid != geteuid())
            result = error_set(error, INSPAN_EDENIED, "%s belongs to another user", path);
        else if (status.st_mode & forbidden)
            result = error_set(error, INSPAN_EDENIED,
                               "%s is open to other users; stop the cluster and remove it", path);
    } else if (errno == ENOENT || errno == ENOTDIR || errno == ESTALE) {
        result = INSPAN_ENOTFOUND;
    } else if (errno == EACCES) {
        result = error_set(error, INSPAN_EDENIED, "cannot read %s: permission denied", path);
    } else {
        result = error_system(error, "cannot read %s", path);
    }
    if (fd >= 0)
        close(fd);
    return result;
}

static int write_own(const char *directory, const char *name, const void *data, size_t size,
                     bool replace, inspan_error *error)
{
    char path[PATH_MAX];
    if (smallfile_path(path, directory, name) != 0 ||
        (smallfile_publish(path, data, size, replace) != 0 && errno != EEXIST))
        return error_system(error, "cannot write %s", path);
    return 0;
}

static int read_key(const char *path, uint8_t key[DIRECTORY_KEY_BYTES], inspan_error *error)
{
    char bytes[DIRECTORY_KEY_BYTES + 2];
    const int length = read_own(path, "key", S_IRWXG | S_IRWXO, bytes, sizeof bytes, error);
    if (length == DIRECTORY_KEY_BYTES)
        memcpy(key, bytes, DIRECTORY_KEY_BYTES);
    explicit_bzero(bytes, sizeof bytes);
    return length;
}

static int make_key(const char *path, bool replace, inspan_error *error)
{
    uint8_t key[DIRECTORY_KEY_BYTES];
    if (getentropy(key, sizeof key) != 0)
        return error_system(error, "cannot make a key for %s", path);
    const int code = write_own(path, "key", key, sizeof key, replace, error);
    explicit_bzero(key, sizeof key);
    return code;
}

int directory_key(const char *path, bool create, uint8_t key[DIRECTORY_KEY_BYTES],
                  inspan_error *error)
{
    int length = read_key(path, key, error);
    if (create && (length == INSPAN_ENOTFOUND || length == 0)) { /* empty after a loss of power */
        const int code = make_key(path, length == 0, error);
        length = code ? code : read_key(path, key, error);
    }
    if (length == INSPAN_ENOTFOUND)
        return error_set(error, INSPAN_EDENIED, "the cluster directory %s has no key", path);
    if (length >= 0 && length != DIRECTORY_KEY_BYTES)
        return error_set(error, INSPAN_EDENIED,
                         "%s/key is not a key; stop the cluster and remove it", path);
    return length < 0 ? length : 0;
}

int directory_write_address(const char *path, const struct address *address, inspan_error *error)
{
    char text[ADDRESS_TEXT_BYTES];
    size_t used = (size_t)snprintf(text, sizeof text, "host %s\npid %d\nsocket %s\nport %u\n",
                                   address->host, address->pid, address->socket, address->port);
    for (unsigned i = 0; i < address->ip_count; i++)
        used += (size_t)snprintf(text + used, sizeof text - used, "ip %s\n", address->ips[i]);
    return write_own(path, "address", text, used, true, error);
}

static void parse_line(const char *name, const char *value, struct address *address)
{
    if (strcmp(name, "host") == 0)
        snprintf(address->host, sizeof address->host, "%s", value);
    else if (strcmp(name, "pid") == 0)
        address->pid = (int)strtol(value, NULL, 10);
    else if (strcmp(name, "socket") == 0)
        snprintf(address->socket, sizeof address->socket, "%s", value);
    else if (strcmp(name, "port") == 0)
        address->port = (uint16_t)strtoul(value, NULL, 10);
    else if (strcmp(name, "ip") == 0 && address->ip_count < ADDRESS_MAX_IPS)
        snprintf(address->ips[address->ip_count++], sizeof *address->ips, "%s", value);
}

int directory_read_address(const char *path, struct address *address, inspan_error *error)
{
    char text[ADDRESS_TEXT_BYTES] = "";
    const int length = read_own(path, "address", 0, text, sizeof text, error);
    if (length < 0 && length != INSPAN_ENOTFOUND)
        return length;
    struct address parsed = {0};
    for (char *rest = text; rest;) {
        char *value = strsep(&rest, "\n");
        const char *name = strsep(&value, " ");
        if (value)
            parse_line(name, value, &parsed);
    }
    if (!*parsed.socket)
        return error_set(error, INSPAN_ENOCLUSTER, "no cluster is up in %s", path);
    *address = parsed;
    return 0;
}

void directory_remove_address(const char *path)
{
    char file[PATH_MAX];
    if (smallfile_path(file, path, "address") == 0)
        unlink(file);
}
