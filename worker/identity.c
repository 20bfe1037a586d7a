#include "worker/identity.h"

#include "common/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void put_word(FILE *out, const char *word)
{
    fwrite(word, 1, strlen(word) + 1, out);
}

/* A directory that was made again under its old name is another directory. */
struct slice identity_of(const Wire__Job *spec, char *const *environment)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&bytes, &size));
    struct stat directory = {0};
    stat(spec->directory, &directory);
    fprintf(out, "%d %zu %zu %llu ", spec->check_digest, spec->n_arguments,
            spec->program_digest.len, (unsigned long long)directory.st_ino);
    if (spec->program_digest.len)
        fwrite(spec->program_digest.data, 1, spec->program_digest.len, out);
    put_word(out, spec->path);
    put_word(out, spec->directory);
    for (size_t i = 0; i < spec->n_arguments; i++)
        put_word(out, spec->arguments[i]);
    for (char *const *variable = environment; *variable; variable++)
        put_word(out, *variable);
    fclose(out);
    const struct slice identity = slice_copy(must(bytes), size);
    free(bytes);
    must(identity.blob);
    return identity;
}

bool identity_is_stale(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    bool stale = !maps;
    char *line = NULL;
    for (size_t size = 0; !stale && getline(&line, &size, maps) > 0;)
        stale = strstr(line, " r-xp ") && strstr(line, " (deleted)\n") && !strstr(line, "/memfd:");
    free(line);
    if (maps)
        fclose(maps);
    return stale;
}
