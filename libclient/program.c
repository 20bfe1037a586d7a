#include "libclient/program.h"

#include "transport/digest.h"

#include <link.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_PATH "/proc/self/exe"

static inspan_program served;
static bool has_served;
static uint64_t libraries;

const inspan_program *program_served(void)
{
    return has_served ? &served : NULL;
}

/* The system's libraries may differ between nodes, and this one may be upgraded under a kept job.
 */
static bool is_users_own(const char *path)
{
    struct stat status;
    return strchr(path, '/') && strncmp(path, "/usr/lib", 8) != 0 &&
           strncmp(path, "/lib", 4) != 0 && !strstr(path, "/libinspan.") &&
           stat(path, &status) == 0 && status.st_uid == geteuid();
}

static uint64_t build_id_in(const uint8_t *notes, const ElfW(Phdr) * segment)
{
    const size_t align = MAX(segment->p_align, 4);
    uint64_t id = 0;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        at = roundup(at + sizeof *note + note->n_namesz, align);
        if (note->n_type == NT_GNU_BUILD_ID && note->n_descsz >= sizeof id)
            memcpy(&id, notes + at, sizeof id);
        at = roundup(at + note->n_descsz, align);
    }
    return id;
}

static int add_library(struct dl_phdr_info *object, size_t size, void *sum)
{
    const bool counts = is_users_own(object->dlpi_name);
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         counts && segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_NOTE)
            *(uint64_t *)sum +=
                build_id_in((const uint8_t *)(object->dlpi_addr + segment->p_vaddr), segment);
    return 0;
}

uint64_t program_libraries(void)
{
    return libraries;
}

void program_note(const inspan_program *program)
{
    libraries = 0;
    dl_iterate_phdr(add_library, &libraries);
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
