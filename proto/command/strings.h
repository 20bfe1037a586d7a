/* Growing strings and lists of them. A zeroed one is empty. They end the process if memory runs
 * out, as common/alloc.h does. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Somebody else's. BYTES converts anything that has a `data` and a `size`. */
struct bytes {
    const void *data;
    size_t size;
};

#define BYTES(from) ((struct bytes){(from).data, (from).size})

/* `data` is NULL until something is added, and then has a NUL after `size` bytes. */
struct string {
    char *data;
    size_t size, capacity;
};

void string_add(struct string *string, const void *data, size_t size);
void string_add_text(struct string *string, const char *text);

/* Adds `text` so that sh reads it as one word, in quotes only if it needs them. */
void string_add_quoted(struct string *string, const char *text);

/* Whether `text` is not empty and means nothing to sh. */
bool string_is_plain(const char *text);

/* Returns its text for the caller to free, and leaves it zeroed. */
char *string_take(struct string *string);

/* Empties it and keeps the memory. */
void string_clear(struct string *string);
void string_fini(struct string *string);

/* `items` is NULL until something is added, and then has a NULL after `count` items. */
struct strings {
    char **items;
    size_t count, capacity;
};

/* Keeps the pointer, not a copy. */
void strings_add(struct strings *list, const char *item);
void strings_clear(struct strings *list);
void strings_fini(struct strings *list);

/* For a list that owns its items: frees them too. */
void strings_free(struct strings *list);
