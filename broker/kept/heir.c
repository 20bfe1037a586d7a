/* A broker whose host is lost cannot be proved gone, and so neither can the claims on its stores.
 * But the next broker holds the same cluster directory, so whoever started that has settled the
 * matter. An open store therefore names its cluster, as its heir, in a symbolic link.
 *
 * The path alone would not do, since two hosts may each have their own; the digest of the key tells
 * them apart. A cluster without a key has one host, where a process can be proved gone. */
#include "broker/kept/vault.h"

#include "common/log.h"
#include "transport/digest.h"

#include <stdlib.h>
#include <unistd.h>

static char *link_path(const struct vault *vault)
{
    return must_format("%s/store.heir", vault->path);
}

/* NULL if this broker inherits nothing. */
static char *own_name(const struct broker *broker)
{
    uint8_t digest[DIGEST_BYTES];
    char text[JOB_ID_TEXT];
    char *key = must_format("%s/key", broker->options.directory);
    const bool named = !broker->options.offline && claim_held(broker->claim) &&
                       digest_file(key, digest, NULL) == 0;
    free(key);
    return named ? must_format("%s:%s", job_id_text(text, digest), broker->options.directory)
                 : NULL;
}

void heir_drop(const struct vault *vault)
{
    char *path = link_path(vault);
    unlink(path);
    free(path);
}

void heir_name(const struct vault *vault)
{
    char *path = link_path(vault), *name = own_name(vault->broker);
    unlink(path);
    if (name && symlink(name, path) != 0)
        log_warning("cannot make %s", path);
    free(name);
    free(path);
}

bool heir_is_us(const struct vault *vault)
{
    char *path = link_path(vault), heir[PATH_MAX] = "";
    char *name = readlink(path, heir, sizeof heir - 1) > 0 ? own_name(vault->broker) : NULL;
    const bool us = name && strcmp(heir, name) == 0;
    free(name);
    free(path);
    return us;
}
