#include "proto/command/strings.h"

#include "common/alloc.h"
#include "common/util.h"

#include <stdlib.h>
#include <string.h>

void string_add(struct string *string, const void *data, size_t size)
{
    if (string->capacity - string->size <= size) {
        string->capacity = MAX(string->size + size + 1, MAX(2 * string->capacity, 64));
        string->data = must(realloc(string->data, string->capacity));
    }
    if (size)
        memcpy(string->data + string->size, data, size);
    string->size += size;
    string->data[string->size] = '\0';
}

void string_add_text(struct string *string, const char *text)
{
    string_add(string, text, strlen(text));
}

bool string_is_plain(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    return *text && !text[strspn(text, plain)];
}

void string_add_quoted(struct string *string, const char *text)
{
    if (string_is_plain(text)) {
        string_add_text(string, text);
        return;
    }
    string_add_text(string, "'");
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1) {
        string_add(string, text, (size_t)(quote - text));
        string_add_text(string, "'\\''");
    }
    string_add_text(string, text);
    string_add_text(string, "'");
}

char *string_take(struct string *string)
{
    string_add(string, "", 0);
    char *text = string->data;
    *string = (struct string){0};
    return text;
}

void string_clear(struct string *string)
{
    string->size = 0;
    if (string->data)
        string->data[0] = '\0';
}

void string_fini(struct string *string)
{
    free(string->data);
    *string = (struct string){0};
}

void strings_add(struct strings *list, const char *item)
{
    if (list->count + 2 > list->capacity) {
        list->capacity = MAX(2 * list->capacity, 8);
        list->items = must(reallocarray(list->items, list->capacity, sizeof *list->items));
    }
    list->items[list->count++] = (char *)item;
    list->items[list->count] = NULL;
}

void strings_clear(struct strings *list)
{
    list->count = 0;
    if (list->items)
        list->items[0] = NULL;
}

void strings_fini(struct strings *list)
{
    free(list->items);
    *list = (struct strings){0};
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    strings_fini(list);
}
