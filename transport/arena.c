/* The blocks that this process makes: powers of two, laid end to end in a memfd that only grows. */
#include "transport/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMALLEST_ORDER 16 /* a multiple of every page size */
#define ORDERS 32

struct arena {
    int fd;
    uint64_t inode, size;
    size_t references;        /* the owner's, and one for each block in use */
    struct list warm[ORDERS]; /* free, most recently used first */
    struct list cold[ORDERS]; /* free, without pages or a mapping */
};

struct own_block {
    struct blob blob;
    struct block block;
    struct list node;
    struct arena *arena;
    unsigned order;
    bool swept;
};

struct arena *arena_create(void)
{
    struct arena *arena = calloc(1, sizeof *arena);
    if (!arena)
        return NULL;
    for (unsigned order = 0; order < ORDERS; order++) {
        list_init(&arena->warm[order]);
        list_init(&arena->cold[order]);
    }
    arena->references = 1;
    arena->fd = memfd_create("inspan", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct stat status;
    if (arena->fd < 0 || fcntl(arena->fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0 ||
        fstat(arena->fd, &status) != 0) {
        arena_close(arena);
        return NULL;
    }
    arena->inode = status.st_ino;
    return arena;
}

static void free_blocks(struct list *blocks)
{
    LIST_EACH (struct own_block, own, blocks, node) {
        if (own->block.base)
            munmap(own->block.base, own->block.size);
        free(own);
    }
}

void arena_close(struct arena *arena)
{
    if (!arena || --arena->references > 0)
        return;
    for (unsigned order = 0; order < ORDERS; order++) {
        free_blocks(&arena->warm[order]);
        free_blocks(&arena->cold[order]);
    }
    if (arena->fd >= 0)
        close(arena->fd);
    free(arena);
}

static void on_block_released(struct blob *blob)
{
    struct own_block *own = CONTAINER_OF(blob, struct own_block, blob);
    own->swept = false;
    list_add(own->arena->warm[own->order].next, &own->node);
    arena_close(own->arena);
}

/* Adds a cold block. Growing past `ulimit -f` would raise SIGXFSZ. */
static void grow(struct arena *arena, unsigned order)
{
    const uint64_t size = UINT64_C(1) << order;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || arena->size + size > limit.rlim_cur ||
        ftruncate(arena->fd, (off_t)(arena->size + size)) != 0)
        return;
    struct own_block *own = malloc(sizeof *own);
    if (!own)
        return;
    *own = (struct own_block){
        .block = {arena->fd, arena->inode, arena->size, size}, .arena = arena, .order = order};
    arena->size += size;
    list_add(&arena->cold[order], &own->node);
}

static struct own_block *warm_up(struct arena *arena, unsigned order)
{
    if (list_empty(&arena->cold[order]))
        grow(arena, order);
    struct own_block *own = LIST_FRONT(&arena->cold[order], struct own_block, node);
    if (!own)
        return NULL;
    void *base = mmap(NULL, own->block.size, PROT_READ | PROT_WRITE, MAP_SHARED, arena->fd,
                      (off_t)own->block.offset);
    if (base == MAP_FAILED)
        return NULL;
    own->block.base = base;
    return own;
}

struct slice arena_alloc(struct arena *arena, size_t size)
{
    unsigned order = SMALLEST_ORDER;
    while (order < ORDERS && (UINT64_C(1) << order) < size)
        order++;
    if (order == ORDERS)
        return (struct slice){0};
    struct own_block *own = LIST_FRONT(&arena->warm[order], struct own_block, node);
    if (!own && !(own = warm_up(arena, order)))
        return (struct slice){0};
    list_remove(&own->node);
    arena->references++;
    own->blob = (struct blob){own->block.base, own->block.size, 1, &own->block, on_block_released};
    return (struct slice){&own->blob, own->block.base, size};
}

static void cool_down(struct arena *arena, struct own_block *own)
{
    munmap(own->block.base, own->block.size);
    own->block.base = NULL;
    fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)own->block.offset,
              (off_t)own->block.size);
    list_remove(&own->node);
    list_add(&arena->cold[own->order], &own->node);
}

bool arena_sweep(struct arena *arena)
{
    bool more = arena->references > 1;
    for (unsigned order = SMALLEST_ORDER; order < ORDERS; order++) {
        LIST_EACH (struct own_block, own, &arena->warm[order], node) {
            if (own->swept)
                cool_down(arena, own);
            else
                more = own->swept = true;
        }
    }
    return more;
}

static Wire__Memory describe(const struct block *block)
{
    Wire__Memory memory = WIRE__MEMORY__INIT;
    memory.pid = (uint32_t)getpid();
    memory.fd = (uint32_t)block->fd;
    memory.inode = block->inode;
    memory.block_offset = block->offset;
    memory.block_size = block->size;
    return memory;
}

Wire__Memory arena_describe(const struct arena *arena)
{
    return describe(&(struct block){.fd = arena->fd, .inode = arena->inode});
}

Wire__Memory memory_describe(const struct slice *slice)
{
    Wire__Memory memory = describe(slice->blob->block);
    memory.offset = (uint64_t)(slice->data - slice->blob->block->base);
    return memory;
}
