#include "libclient/program.h"

#include "transport/digest.h"

#include <pthread.h>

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

int program_digest(uint8_t digest[DIGEST_BYTES], inspan_error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint8_t own[DIGEST_BYTES];
    static int own_code = INSPAN_ESYSTEM;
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
