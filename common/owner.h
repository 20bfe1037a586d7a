/* Naming a process so that others, on any host and at any later time, can tell if it is gone. */
#pragma once

#include "common/allocation.h"

#include <stdbool.h>

#define OWNER_TEXT_BYTES 512

/* Every text is one word, and "-" if it is not known. */
struct owner {
    char host[65];
    char pid[16];
    char started[24]; /* in ticks since boot: a pid is used again, the pair is not */
    char boot[40];
    char pid_space[32];
    struct allocation allocation;
};

void owner_self(struct owner *owner);

/* As one line of text. Parsing ignores what follows it. */
void owner_format(const struct owner *owner, char text[OWNER_TEXT_BYTES]);
bool owner_parse(const char *text, struct owner *owner);

/* True only on proof. */
bool owner_is_gone(const struct owner *owner);
