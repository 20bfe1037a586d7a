#include "cli/scale/script.h"

#include "common/alloc.h"
#include "common/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void put_quoted(FILE *out, const char *text)
{
    fputc('\'', out);
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\'", out);
        fputc(*text, out);
    }
    fputc('\'', out);
}

/* Schedulers read directives only up to the first command, so no line of a path can be one. */
char *script_make(const char *self, const char *directory, const char *id_variable,
                  uint64_t idle_ms)
{
    char *script = NULL;
    size_t size;
    FILE *out = must(open_memstream(&script, &size));
    fputs("#!/bin/sh\nexec ", out);
    put_quoted(out, self);
    fprintf(out, " join --idle %" PRIu64 "ms --dir ", idle_ms);
    put_quoted(out, directory);
    fputs(" >>", out);
    put_quoted(out, directory);
    fprintf(out, "\"/allocation-$%s.log\" 2>&1\n", id_variable);
    fclose(out);
    return must(script);
}

static char *log_path(const char *directory, const char *id)
{
    return must_format("%s/allocation-%s.log", directory, id);
}

char *script_last_words(const char *directory, const char *id)
{
    char *path = log_path(directory, id);
    FILE *log = fopen(path, "re");
    char line[KIB], last[KIB] = "it printed nothing";
    while (log && fgets(line, sizeof line, log))
        if (line[0] != '\n')
            snprintf(last, sizeof last, "%.*s", (int)strcspn(line, "\n"), line);
    char *words =
        log ? must_format("%s (see %s)", last, path)
            : must_format("it left no log: it was cancelled, or its nodes cannot reach %s",
                          directory);
    if (log)
        fclose(log);
    free(path);
    return words;
}

void script_remove_log(const char *directory, const char *id)
{
    char *path = log_path(directory, id);
    unlink(path);
    free(path);
}
