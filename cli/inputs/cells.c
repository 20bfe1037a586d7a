#include "cli/inputs/cells.h"

#include "common/alloc.h"

#include <stdlib.h>
#include <string.h>

void cells_fini(struct cells *cells)
{
    free(cells->bytes);
    free(cells->offsets);
    free(cells->list);
}

void cells_clear(struct cells *cells)
{
    cells->size = cells->count = 0;
}

void cells_add(struct cells *cells, const char *text, size_t size)
{
    if (cells->size + size >= cells->room) {
        cells->room = 2 * (cells->size + size + 1);
        cells->bytes = must(realloc(cells->bytes, cells->room));
    }
    if (cells->count == cells->count_room) {
        cells->count_room = 2 * cells->count + 8;
        cells->offsets = must(reallocarray(cells->offsets, cells->count_room, sizeof(size_t)));
        cells->list = must(reallocarray(cells->list, cells->count_room, sizeof(char *)));
    }
    cells->offsets[cells->count++] = cells->size;
    memcpy(cells->bytes + cells->size, text, size);
    cells->size += size;
    cells->bytes[cells->size++] = '\0';
}

void cells_add_text(struct cells *cells, const char *text)
{
    cells_add(cells, text, strlen(text));
}

const char *cells_at(const struct cells *cells, size_t index)
{
    return cells->bytes + cells->offsets[index];
}

const char *const *cells_list(struct cells *cells)
{
    for (size_t i = 0; i < cells->count; i++)
        cells->list[i] = cells_at(cells, i);
    return cells->list;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

const char *cells_duplicate(struct cells *cells)
{
    if (cells->count < 2)
        return NULL;
    const char **sorted = must_alloc(cells->count, sizeof *sorted);
    memcpy(sorted, cells_list(cells), cells->count * sizeof *sorted);
    qsort(sorted, cells->count, sizeof *sorted, by_text);
    const char *duplicate = NULL;
    for (size_t i = 1; i < cells->count && !duplicate; i++)
        if (strcmp(sorted[i - 1], sorted[i]) == 0)
            duplicate = sorted[i];
    free(sorted);
    return duplicate;
}
