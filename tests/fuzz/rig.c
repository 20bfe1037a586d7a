#include "tests/fuzz/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <poll.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DECOY_BYTES (64 * KIB)

/* Through the sanitizer, since standard error may be closed to keep the broker's log out. */
void rig_fail(const char *condition, const char *file, int line)
{
    char text[512];
    snprintf(text, sizeof text, "%s:%d: failed: %s", file, line, condition);
    __sanitizer_report_error_summary(text);
    abort();
}

/* A frame can name the memory of any process. The linker puts these two before the real ones, so
 * that every other process stands for a memfd of this one. */
bool __real_memory_reachable(const Wire__Memory *memory);
bool __wrap_memory_reachable(const Wire__Memory *memory);
__typeof__(mappings_map) __real_mappings_map, __wrap_mappings_map;

static int decoy(void)
{
    static int fd = -1;
    if (fd < 0) {
        fd = memfd_create("decoy", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        REQUIRE(ftruncate(fd, DECOY_BYTES) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    }
    return fd;
}

/* An inode of 0 is the decoy's. */
static Wire__Memory redirect(const Wire__Memory *named)
{
    Wire__Memory memory = *named;
    struct stat status;
    REQUIRE(fstat(decoy(), &status) == 0);
    if (memory.pid != (uint32_t)getpid()) {
        memory.pid = (uint32_t)getpid();
        memory.fd = (uint32_t)decoy();
        memory.inode += status.st_ino;
    }
    return memory;
}

bool __wrap_memory_reachable(const Wire__Memory *memory)
{
    const Wire__Memory own = redirect(memory);
    return __real_memory_reachable(&own);
}

struct slice __wrap_mappings_map(struct mappings *mappings, const Wire__Memory *memory, size_t size,
                                 void (*on_release)(void *, uint64_t), void *user, uint64_t tag)
{
    const Wire__Memory own = redirect(memory);
    return __real_mappings_map(mappings, &own, size, on_release, user, tag);
}

static size_t count_descriptors(void)
{
    glob_t found;
    REQUIRE(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found) == 0);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

void rig_init(struct rig *rig)
{
    /* These two open descriptors for good. */
    decoy();
    uv_default_loop();
    rig->descriptors = count_descriptors();
    REQUIRE(uv_loop_init(&rig->loop) == 0);
    REQUIRE(hub_create(&rig->loop, &rig->hub, NULL) == 0);
}

static bool is_awake(const char *stat_path)
{
    char text[256] = "";
    const int fd = open(stat_path, O_RDONLY | O_CLOEXEC);
    const bool got = fd >= 0 && read(fd, text, sizeof text - 1) > 0;
    if (fd >= 0)
        close(fd);
    const char *name_end = got ? strrchr(text, ')') : NULL;
    return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

/* Stores work on threads of their own. */
static bool others_are_awake(void)
{
    glob_t threads;
    REQUIRE(glob("/proc/self/task/*", GLOB_NOSORT, NULL, &threads) == 0);
    size_t awake = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char path[64];
        snprintf(path, sizeof path, "%s/stat", threads.gl_pathv[i]);
        awake += is_awake(path);
    }
    globfree(&threads);
    return awake > 1;
}

static bool has_work(struct rig *rig)
{
    return uv_backend_timeout(&rig->loop) == 0 ||
           poll(&(struct pollfd){uv_backend_fd(&rig->loop), POLLIN}, 1, 0) > 0;
}

void rig_settle(struct rig *rig)
{
    do {
        uv_run(&rig->loop, UV_RUN_NOWAIT);
        while (rig->threaded && !has_work(rig) && others_are_awake())
            usleep(200);
    } while (has_work(rig));
}

void rig_fini(struct rig *rig)
{
    hub_close(rig->hub);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    REQUIRE(uv_loop_close(&rig->loop) == 0);
    REQUIRE(count_descriptors() == rig->descriptors);
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    for (size_t i = 0; i < FRAME_ATTACHMENTS; i++)
        rig_digest(0, incoming->attachments[i].data, incoming->attachments[i].size);
    return true;
}

/* Whatever the product was sent, it must answer in frames that can be read. */
static void on_close(void *user, const inspan_error *error)
{
    REQUIRE(error->code == INSPAN_ENOCLUSTER);
    *(struct link **)user = NULL;
}

int rig_connect(struct rig *rig, struct link **link)
{
    static const struct link_handler handler = {on_frame, on_close};
    int fd;
    REQUIRE(link_open_pair(rig->hub, link, &fd, NULL) == 0);
    link_listen(*link, &handler, link);
    return fd;
}

static int remove_within(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return place->level > 0 ? remove(path) : 0;
}

void rig_clear_scratch(void)
{
    REQUIRE(nftw(rig_scratch(), remove_within, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_scratch(void)
{
    rmdir(rig_scratch());
}

const char *rig_scratch(void)
{
    static char path[PATH_MAX];
    if (!path[0]) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%s/fuzz-XXXXXX",
                 getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir);
        REQUIRE(mkdtemp(name) && realpath(name, path));
        atexit(remove_scratch);
    }
    return path;
}

__attribute__((no_sanitize("coverage"))) uint64_t rig_digest(uint64_t digest, const void *data,
                                                             size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest = digest * 31 + ((const uint8_t *)data)[i];
    return digest * 31 + size;
}
