#include "cli/launch/hostlist.h"

#include "common/alloc.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MOST_HOSTS 100000

bool host_name_is_plain(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._@";
    return *name && *name != '-' && !name[strspn(name, allowed)];
}

/* Moves `at` from the '[' or ',' before "7" or "07-12" to what follows it. */
static bool read_range(const char **at, unsigned long *first, unsigned long *last, int *width)
{
    char *end;
    if (!isdigit((unsigned char)*++*at))
        return false;
    *first = *last = strtoul(*at, &end, 10);
    *width = (int)(end - *at);
    if (*end == '-' && isdigit((unsigned char)end[1]))
        *last = strtoul(end + 1, &end, 10);
    *at = end;
    return *first <= *last && (*end == ',' || *end == ']');
}

/* Adds `pattern` with each number of its first bracket in the bracket's place. */
static bool expand_bracket(const char *pattern, struct words *out)
{
    const char *open = strchr(pattern, '['), *close = strchr(open, ']');
    for (const char *at = open; close && at != close;) {
        unsigned long first, last;
        int width;
        if (!read_range(&at, &first, &last, &width) || last - first >= MOST_HOSTS - out->count)
            return false;
        for (unsigned long i = 0; i <= last - first; i++)
            words_take(out, must_format("%.*s%0*lu%s", (int)(open - pattern), pattern, width,
                                        first + i, close + 1));
    }
    return close != NULL;
}

/* Takes over `pattern`. */
static bool expand_pattern(char *pattern, struct words *hosts)
{
    struct words names = {0};
    words_take(&names, pattern);
    bool good = true;
    while (good && names.count > 0 && strchr(names.items[0], '[')) {
        struct words next = {0};
        for (size_t i = 0; good && i < names.count; i++)
            good = expand_bracket(names.items[i], &next);
        words_fini(&names);
        names = next;
    }
    for (size_t i = 0; good && names.items && i < names.count; i++) {
        good = host_name_is_plain(names.items[i]);
        words_add(hosts, names.items[i]);
    }
    words_fini(&names);
    return good;
}

bool hostlist_expand(const char *list, struct words *hosts)
{
    for (const char *end = list;; list = ++end) {
        for (bool inside = false; *end && (inside || *end != ','); end++)
            inside = *end == '[' || (inside && *end != ']');
        if (!expand_pattern(must(strndup(list, (size_t)(end - list))), hosts))
            return false;
        if (!*end)
            return true;
    }
}
