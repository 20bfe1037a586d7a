#include "cli/launch/words.h"

#include "common/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void words_take(struct words *words, char *word)
{
    words->items = (char **)must(reallocarray((void *)words->items, words->count + 2, sizeof word));
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void words_add(struct words *words, const char *word)
{
    words_take(words, must_strdup(word));
}

void words_extend(struct words *words, const char *const *list)
{
    for (; *list; list++)
        words_add(words, *list);
}

void words_append(struct words *words, const struct words *more)
{
    for (size_t i = 0; i < more->count; i++)
        words_add(words, more->items[i]);
}

bool words_contain(const struct words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return true;
    return false;
}

char *words_join(const struct words *words, const char *suffix)
{
    char *text = NULL;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    for (size_t i = 0; i < words->count; i++)
        fprintf(out, "%s%s%s", i ? "," : "", words->items[i], suffix);
    fclose(out);
    return must(text);
}

void words_fini(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free((void *)words->items);
    *words = (struct words){0};
}
