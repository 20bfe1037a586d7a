#include "cli/jobs/screen.h"

#include "common/alloc.h"
#include "common/error.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

/* Later paths are compared with these only, so that memory stays flat. */
#define MOST_DESTINATIONS 100000

struct destination {
    uint8_t digest[16];
    uint8_t package[16]; /* its digest */
    uint64_t index;
    UT_hash_handle hh;
};

char *output_path(const struct command *command, uint64_t index, struct bytes package)
{
    struct invocation invocation;
    if (!*command_template(command)->output ||
        command_expand(command, index, package, &invocation, NULL))
        return NULL;
    char *path = invocation.output;
    invocation.output = NULL;
    invocation_fini(&invocation);
    return path;
}

/* An input that is merely repeated writes the same again, so nothing is lost. */
static int claim_path(struct screen *screen, const struct command *command, const char *path,
                      uint64_t index, struct bytes package, inspan_error *error)
{
    uint8_t digest[SHA256_DIGEST_LENGTH], values[SHA256_DIGEST_LENGTH];
    SHA256(package.data, package.size, values);
    SHA256((const uint8_t *)path, strlen(path), digest);
    struct destination *destination;
    HASH_FIND(hh, screen->destinations, digest, sizeof destination->digest, destination);
    if (destination && memcmp(destination->package, values, sizeof destination->package) == 0 &&
        !command_uses_index(command, package))
        return 0;
    if (destination)
        return error_set(error, INSPAN_EINVAL,
                         "packages %" PRIu64 " and %" PRIu64 " would both write %.500s; add a "
                         "placeholder to --output that tells them apart, such as {index}",
                         destination->index, index, path);
    if (HASH_COUNT(screen->destinations) < MOST_DESTINATIONS) {
        destination = must_alloc(1, sizeof *destination);
        memcpy(destination->digest, digest, sizeof destination->digest);
        memcpy(destination->package, values, sizeof destination->package);
        destination->index = index;
        HASH_ADD(hh, screen->destinations, digest, sizeof destination->digest, destination);
    }
    return 0;
}

int screen_check(struct screen *screen, struct session *session, const struct command *command,
                 uint64_t index, struct bytes package, inspan_error *error)
{
    if (!screen->warned && command_makes_code(command, package)) {
        screen->warned = true;
        session_say(session,
                    "inspan: warning: the command's own shell takes a value of package %" PRIu64
                    " for code; use --shell, or pass it as in sh -c 'echo \"$1\"' sh {}",
                    index);
    }
    char *path = output_path(command, index, package);
    const int code = path ? claim_path(screen, command, path, index, package, error) : 0;
    free(path);
    return code;
}

void screen_fini(struct screen *screen)
{
    struct destination *destination = screen->destinations;
    HASH_CLEAR(hh, screen->destinations);
    for (struct destination *next; destination; destination = next) {
        next = destination->hh.next;
        free(destination);
    }
}
