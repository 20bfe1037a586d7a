#include "worker/identity.h"

#include "common/alloc.h"
#include "common/error.h"
#include "transport/digest.h"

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
    fwrite(&spec->libraries, 1, sizeof spec->libraries, out);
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

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* A file that cannot be read is left for the attempt to start it to explain. */
int identity_check_file(const Wire__Job *spec, struct known_file *known, inspan_error *error)
{
    if (spec->check_digest || spec->program_digest.len != DIGEST_BYTES)
        return 0;
    char *path = must_format("%s/%s", spec->path[0] == '/' ? "" : spec->directory, spec->path);
    struct stat status;
    const bool hashed = stat(path, &status) == 0 && (same_file(&status, &known->status) ||
                                                     digest_file(path, known->digest, NULL) == 0);
    free(path);
    known->status = hashed ? status : (struct stat){0};
    if (hashed && memcmp(known->digest, spec->program_digest.data, DIGEST_BYTES) != 0)
        return error_set(error, INSPAN_ESETUP, PROGRAM_DIFFERS);
    return 0;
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
