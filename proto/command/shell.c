#include "proto/command/shell.h"

#include "common/util.h"

#include <string.h>

static bool is_shell(const char *word)
{
    static const char *const shells[] = {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"};
    const char *slash = strrchr(word, '/');
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (strcmp(slash ? slash + 1 : word, shells[i]) == 0)
            return true;
    return false;
}

const struct pattern *shell_find_script(const struct patterns *words)
{
    bool in_shell = false;
    for (size_t i = 0; i + 1 < words->count; i++) {
        const char *word = words->items[i].text.data;
        const struct pattern *next = &words->items[i + 1];
        if (in_shell && word[0] == '-' && word[1] != '-' && strchr(word, 'c'))
            return next->count && next->text.size > next->count ? next : NULL;
        in_shell |= is_shell(word);
    }
    return NULL;
}

bool shell_would_parse(const struct pattern *script, const struct values *values)
{
    struct string all = {0};
    for (size_t i = 0; i < script->count; i++)
        for (size_t n = 0; n < values_count(values, &script->holes[i]); n++)
            values_add(values, &script->holes[i], n, &all);
    const bool found = all.size && strpbrk(all.data, "\n;&|<>()$`\\\"'");
    string_fini(&all);
    return found;
}
