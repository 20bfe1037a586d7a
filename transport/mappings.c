/* The blocks of other processes that this one has mapped. A memfd is known by its inode, which
 * cannot be reused while it is open here. */
#include "transport/memory.h"

#include "common/smallfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* Idle memfds that stay open, so that a thousand clients do not cost a thousand more files. */
#define IDLE_FILES_MAX 64

struct mappings {
    struct file *files; /* by inode */
    struct list idle;
    size_t idle_count;
    size_t references; /* the owner's, and one for each view */
};

struct file {
    uint64_t inode;
    int fd;
    size_t views;
    struct mapping *mapped; /* by place */
    struct list idle;
    UT_hash_handle hh;
};

struct mapping {
    uint64_t place[2]; /* offset and size */
    struct block block;
    size_t views;
    bool swept;
    UT_hash_handle hh;
};

struct view {
    struct blob blob;
    struct mappings *mappings;
    struct file *file;
    struct mapping *mapping;
    void (*on_release)(void *user, uint64_t tag);
    void *user;
    uint64_t tag;
};

struct mappings *mappings_create(void)
{
    struct mappings *mappings = calloc(1, sizeof *mappings);
    if (mappings) {
        list_init(&mappings->idle);
        mappings->references = 1;
    }
    return mappings;
}

#define FD_PATH_BYTES 48

static char *path_of(char path[FD_PATH_BYTES], const Wire__Memory *memory)
{
    snprintf(path, FD_PATH_BYTES, "/proc/%u/fd/%u", memory->pid, memory->fd);
    return path;
}

/* A process's descriptors are closed to others once it has lost its memory, and also if it has made
 * itself undumpable. */
static bool is_dying(uint32_t pid)
{
    char path[FD_PATH_BYTES], sizes[128] = "";
    snprintf(path, sizeof path, "/proc/%u/statm", pid);
    return smallfile_read(path, sizes, sizeof sizes) < 0 ? errno == ENOENT || errno == ESRCH
                                                         : sizes[0] == '0';
}

/* In doubt it is not gone, as when there is no descriptor to be had. */
bool memory_is_gone(const Wire__Memory *memory)
{
    char path[FD_PATH_BYTES];
    struct stat status;
    if (stat(path_of(path, memory), &status) != 0)
        return errno == ENOENT || errno == ESRCH || (errno == EACCES && is_dying(memory->pid));
    return !S_ISREG(status.st_mode) || status.st_ino != memory->inode;
}

/* Without the seal, its owner could shrink the file and so crash whoever reads it. */
static int open_memfd(const Wire__Memory *memory)
{
    char path[FD_PATH_BYTES];
    struct stat status;
    if (memory_is_gone(memory))
        return -1;
    const int fd = open(path_of(path, memory), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -1;
    const int seals = fcntl(fd, F_GET_SEALS);
    if (seals > 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 &&
        status.st_ino == memory->inode)
        return fd;
    close(fd);
    return -1;
}

bool memory_reachable(const Wire__Memory *memory)
{
    const int fd = open_memfd(memory);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

static void unmap(struct file *file, struct mapping *mapping)
{
    HASH_DEL(file->mapped, mapping);
    munmap(mapping->block.base, mapping->block.size);
    free(mapping);
}

static void mark_busy(struct mappings *mappings, struct file *file)
{
    mappings->idle_count -= list_linked(&file->idle);
    list_remove(&file->idle);
}

static void file_destroy(struct mappings *mappings, struct file *file)
{
    struct mapping *mapping, *next;
    HASH_ITER (hh, file->mapped, mapping, next)
        unmap(file, mapping);
    mark_busy(mappings, file);
    HASH_DEL(mappings->files, file);
    close(file->fd);
    free(file);
}

static void file_release(struct mappings *mappings, struct file *file)
{
    if (--file->views > 0)
        return;
    list_add(&mappings->idle, &file->idle);
    if (++mappings->idle_count > IDLE_FILES_MAX)
        file_destroy(mappings, LIST_FRONT(&mappings->idle, struct file, idle));
}

static struct file *file_acquire(struct mappings *mappings, const Wire__Memory *memory)
{
    struct file *file;
    HASH_FIND(hh, mappings->files, &memory->inode, sizeof memory->inode, file);
    if (!file) {
        if (!(file = calloc(1, sizeof *file)))
            return NULL;
        file->inode = memory->inode;
        file->fd = open_memfd(memory);
        if (file->fd >= 0)
            HASH_ADD(hh, mappings->files, inode, sizeof file->inode, file);
        if (!file->hh.tbl) {
            if (file->fd >= 0)
                close(file->fd);
            free(file);
            return NULL;
        }
    }
    mark_busy(mappings, file);
    file->views++;
    return file;
}

static struct mapping *map_block(struct file *file, uint64_t offset, uint64_t size)
{
    const uint64_t place[2] = {offset, size};
    struct mapping *mapping;
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it loses the key's bytes
    HASH_FIND(hh, file->mapped, place, sizeof place, mapping);
    if (mapping)
        return mapping;
    struct stat status;
    if (fstat(file->fd, &status) != 0 || offset > (uint64_t)status.st_size ||
        size > (uint64_t)status.st_size - offset)
        return NULL;
    uint8_t *base = mmap(NULL, size, PROT_READ, MAP_SHARED, file->fd, (off_t)offset);
    if (base == MAP_FAILED)
        return NULL;
    if ((mapping = malloc(sizeof *mapping))) {
        *mapping = (struct mapping){{offset, size}, {file->fd, file->inode, offset, size, base}};
        HASH_ADD(hh, file->mapped, place, sizeof place, mapping);
        if (mapping->hh.tbl)
            return mapping;
    }
    free(mapping);
    munmap(base, size);
    return NULL;
}

static void on_view_released(struct blob *blob)
{
    struct view *view = CONTAINER_OF(blob, struct view, blob);
    view->mapping->views--;
    view->mapping->swept = false;
    file_release(view->mappings, view->file);
    mappings_close(view->mappings);
    if (view->on_release)
        view->on_release(view->user, view->tag);
    free(view);
}

struct slice mappings_map(struct mappings *mappings, const Wire__Memory *memory, size_t size,
                          void (*on_release)(void *user, uint64_t tag), void *user, uint64_t tag)
{
    if (memory->offset > memory->block_size || size > memory->block_size - memory->offset)
        return (struct slice){0};
    struct file *file = file_acquire(mappings, memory);
    if (!file)
        return (struct slice){0};
    struct mapping *mapping = map_block(file, memory->block_offset, memory->block_size);
    struct view *view = mapping ? malloc(sizeof *view) : NULL;
    if (!view) {
        file_release(mappings, file);
        return (struct slice){0};
    }
    uint8_t *data = mapping->block.base + memory->offset;
    *view = (struct view){
        {data, size, 1, &mapping->block, on_view_released},
        mappings,
        file,
        mapping,
        on_release,
        user,
        tag,
    };
    mapping->views++;
    mappings->references++;
    return (struct slice){&view->blob, data, size};
}

bool mappings_sweep(struct mappings *mappings)
{
    struct file *file, *next_file;
    HASH_ITER (hh, mappings->files, file, next_file) {
        struct mapping *mapping, *next;
        HASH_ITER (hh, file->mapped, mapping, next) {
            if (mapping->views == 0 && mapping->swept)
                unmap(file, mapping);
            else
                mapping->swept = true;
        }
        if (!file->mapped)
            file_destroy(mappings, file);
    }
    return mappings->files != NULL;
}

void mappings_close(struct mappings *mappings)
{
    if (!mappings || --mappings->references > 0)
        return;
    LIST_EACH (struct file, file, &mappings->idle, idle)
        file_destroy(mappings, file);
    free(mappings);
}
