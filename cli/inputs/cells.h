/* A list of strings that keeps its memory from row to row. Zeroed, it is empty. */
#pragma once

#include <stddef.h>

struct cells {
    char *bytes; /* the strings end to end, each with its NUL */
    size_t size, room;
    size_t *offsets;
    const char **list;
    size_t count, count_room;
};

void cells_fini(struct cells *cells);
void cells_clear(struct cells *cells);
void cells_add(struct cells *cells, const char *text, size_t size);
void cells_add_text(struct cells *cells, const char *text);

/* Both are valid until the next change. */
const char *cells_at(const struct cells *cells, size_t index);
const char *const *cells_list(struct cells *cells);

/* NULL, or a string that is there twice. */
const char *cells_duplicate(struct cells *cells);
