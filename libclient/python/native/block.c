#include "libclient/python/native/block.h"

#include "common/util.h"

#include <stdint.h>
#include <sys/mman.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define HUGE_PAGE (2 * MIB)
#define SLAB_PAGES 32
#define SLAB_BYTES (SLAB_PAGES * HUGE_PAGE)
#define MOST_SPARE_SLABS 4
#define LEAST_BYTES (256 * KIB)     /* so that a kept block pins little more than itself */
#define MOST_BYTES (SLAB_BYTES / 4) /* a larger one has huge pages of its own */
#define ALIGNMENT 64

/* While less is alive, blocks are dropped as they come, and warm memory serves best. So much of
 * that is held for reuse, since malloc would give it back to the kernel. */
#define KEPT_BYTES (16 * MIB)

/* Blocks lie end to end. The kernel may take back a page that none of them touches. */
struct slab {
    void *mapping;
    uint8_t *base;
    size_t used;
    unsigned blocks;
    uint8_t users[SLAB_PAGES];
};

struct block {
    PyObject ob_base;
    uint8_t *data;
    size_t size;
    struct slab *slab; /* NULL if it is malloc's */
};

static struct slab *current, *spares[MOST_SPARE_SLABS];
static size_t spare_count, live_bytes;

/* The memory of malloc's blocks that were dropped, the latest last. */
static struct {
    uint8_t *data;
    size_t size;
} warm[KEPT_BYTES / LEAST_BYTES];
static size_t warm_count, warm_bytes;

static uint8_t *next_page(void *address)
{
    return (uint8_t *)address + -(uintptr_t)address % HUGE_PAGE;
}

static struct slab *slab_create(void)
{
    if (spare_count > 0)
        return spares[--spare_count];
    struct slab *slab = calloc(1, sizeof *slab);
    if (!slab)
        return NULL;
    slab->mapping = mmap(NULL, SLAB_BYTES + HUGE_PAGE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab->mapping == MAP_FAILED) {
        free(slab);
        return NULL;
    }
    slab->base = next_page(slab->mapping);
    madvise(slab->base, SLAB_BYTES, MADV_HUGEPAGE);
    return slab;
}

static void slab_retire(struct slab *slab)
{
    slab->used = 0;
    if (slab == current)
        return;
    if (spare_count < MOST_SPARE_SLABS) {
        spares[spare_count++] = slab;
    } else {
        munmap(slab->mapping, SLAB_BYTES + HUGE_PAGE);
        free(slab);
    }
}

static void count_users(const struct block *block, int change)
{
    struct slab *slab = block->slab;
    const size_t start = (size_t)(block->data - slab->base);
    for (size_t page = start / HUGE_PAGE; page * HUGE_PAGE < start + block->size; page++)
        if ((slab->users[page] += change) == 0)
            madvise(slab->base + page * HUGE_PAGE, HUGE_PAGE, MADV_FREE);
    if ((slab->blocks += change) == 0)
        slab_retire(slab);
}

static void place_in_slab(struct block *block)
{
    if ((!current || current->used + block->size > SLAB_BYTES) && !(current = slab_create()))
        return;
    block->slab = current;
    block->data = current->base + current->used;
    current->used += block->size + -block->size % ALIGNMENT;
    count_users(block, 1);
}

static void place_in_warm(struct block *block)
{
    while (!block->data && warm_count > 0) {
        warm_bytes -= warm[--warm_count].size;
        if (warm[warm_count].size == block->size)
            block->data = warm[warm_count].data;
        else
            free(warm[warm_count].data);
    }
}

static void keep_warm(const struct block *block)
{
    if (warm_bytes + block->size > KEPT_BYTES) {
        free(block->data);
        return;
    }
    warm[warm_count].data = block->data;
    warm[warm_count++].size = block->size;
    warm_bytes += block->size;
}

static void place(struct block *block)
{
    if (block->size <= MOST_BYTES && live_bytes >= KEPT_BYTES)
        place_in_slab(block);
    else
        place_in_warm(block);
    if (!block->data && (block->data = malloc(block->size)) && block->size > MOST_BYTES)
        madvise(next_page(block->data), block->size - HUGE_PAGE, MADV_HUGEPAGE);
    live_bytes += block->size;
}

/* A slab's blocks pile up unread, so they go past the cache and leave it to the data in transit. */
static void fill_slab(uint8_t *to, const uint8_t *from, size_t size)
{
    size_t done = 0;
#ifdef __SSE2__
    for (; done + ALIGNMENT <= size; done += ALIGNMENT)
        for (size_t i = done; i < done + ALIGNMENT; i += sizeof(__m128i))
            _mm_stream_si128((void *)(to + i), _mm_loadu_si128((const void *)(from + i)));
    _mm_sfence();
#endif
    memcpy(to + done, from + done, size - done);
}

PyObject *block_copy(const void *data, size_t size)
{
    if (size < LEAST_BYTES)
        return PyByteArray_FromStringAndSize(data, (Py_ssize_t)size);
    struct block *block = (struct block *)block_type.tp_alloc(&block_type, 0);
    if (!block)
        return NULL;
    block->size = size;
    place(block);
    if (!block->data) {
        Py_DECREF(block);
        return PyErr_NoMemory();
    }
    if (block->slab)
        fill_slab(block->data, data, size);
    else
        memcpy(block->data, data, size);
    return &block->ob_base;
}

static void block_dealloc(PyObject *self)
{
    struct block *block = (struct block *)self;
    live_bytes -= block->size;
    if (block->slab)
        count_users(block, -1);
    else
        keep_warm(block);
    Py_TYPE(self)->tp_free(self);
}

static int block_lend(PyObject *self, Py_buffer *view, int flags)
{
    const struct block *block = (struct block *)self;
    return PyBuffer_FillInfo(view, self, block->data, (Py_ssize_t)block->size, 0, flags);
}

PyTypeObject block_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "inspan._native.Block",
    .tp_basicsize = sizeof(struct block),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = block_dealloc,
    .tp_as_buffer = &(PyBufferProcs){block_lend},
};
