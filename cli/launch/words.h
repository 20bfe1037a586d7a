/* A growing list of strings that it owns: a command line, an environment, some hosts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, it is empty. */
struct words {
    char **items; /* ends in NULL, unless it is NULL */
    size_t count;
};

/* Takes over `word`, which is on the heap. */
void words_take(struct words *words, char *word);
void words_add(struct words *words, const char *word);

/* `list` ends in NULL. */
void words_extend(struct words *words, const char *const *list);
#define WORDS_ADD(words, ...) words_extend(words, (const char *const[]){__VA_ARGS__, NULL})

void words_append(struct words *words, const struct words *more);

bool words_contain(const struct words *words, const char *word);

/* The words, each followed by `suffix`, with commas between them. The caller frees it. */
char *words_join(const struct words *words, const char *suffix);

void words_fini(struct words *words);
