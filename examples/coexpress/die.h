/* Ways out, for the client's side. Lanes report through inspan_fail instead. */
#ifndef COEXPRESS_DIE_H
#define COEXPRESS_DIE_H

#include <err.h>
#include <stdlib.h>

/* The exit status for bad usage or input, as with inspan's own commands. */
#define EXIT_USAGE 2

/* Passes on what an allocator returned. */
static inline void *or_die(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}

/* Returns `array` with room for `count` items. */
static inline void *grown(void *array, size_t *room, size_t count, size_t item_size)
{
    if (count <= *room)
        return array;
    *room = 2 * count;
    return or_die(reallocarray(array, *room, item_size));
}

#endif
