/* What makes a named job the same job. Its packages are compared as they come, in writer.c. */
#include "broker/kept/kept.h"

#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

int sameness_refuse(const struct kept *kept, inspan_error *error, const char *format, ...)
{
    char change[600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(change, sizeof change, format, arguments);
    va_end(arguments);
    return error_set(
        error, INSPAN_ECHANGED,
        "this is not the %s that is stored: %s. Choose another name, or remove the old "
        "job with `inspan forget`",
        kept_label(kept).text, change);
}

static bool same_bytes(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return a_size == b_size && (a_size == 0 || memcmp(a, b, a_size) == 0);
}

/* Returns the first place from `from` on where two lists differ, or -1. */
static long first_difference(char *const *a, size_t a_count, char *const *b, size_t b_count,
                             size_t from)
{
    for (size_t i = from; i < MAX(a_count, b_count); i++)
        if (i >= a_count || i >= b_count || strcmp(a[i], b[i]) != 0)
            return (long)i;
    return -1;
}

static int refuse_word(const struct kept *kept, const char *what, const char *old, const char *new,
                       inspan_error *error)
{
    if (!old || !new)
        return sameness_refuse(kept, error, "%s '%.200s' %s", what, old ? old : new,
                               old ? "is missing" : "is new");
    return sameness_refuse(kept, error, "%s was '%.200s' and is now '%.200s'", what, old, new);
}

static const char *word_at(char *const *words, size_t count, long place)
{
    return (size_t)place < count ? words[place] : NULL;
}

/* How a C program was called, as ./a.out or by its whole path, makes no difference. */
int sameness_check(const struct kept *kept, const Wire__Job *spec, const struct slice *shared,
                   inspan_error *error)
{
    const Wire__Job *old = kept->spec;
    long place = first_difference(old->arguments, old->n_arguments, spec->arguments,
                                  spec->n_arguments, spec->check_digest ? 1 : 0);
    if (place >= 0)
        return refuse_word(kept, "the argument", word_at(old->arguments, old->n_arguments, place),
                           word_at(spec->arguments, spec->n_arguments, place), error);
    if (old->commands != spec->commands ||
        !same_bytes(old->program_digest.data, old->program_digest.len, spec->program_digest.data,
                    spec->program_digest.len))
        return sameness_refuse(kept, error, "the program %.300s has changed", spec->path);
    if (old->libraries && old->libraries != spec->libraries)
        return sameness_refuse(kept, error, "a shared library of %.300s has changed", spec->path);
    if (strcmp(old->directory, spec->directory) != 0)
        return refuse_word(kept, "the directory", old->directory, spec->directory, error);
    place = first_difference(old->facts, old->n_facts, spec->facts, spec->n_facts, 0);
    if (place >= 0)
        return refuse_word(kept, "the setting", word_at(old->facts, old->n_facts, place),
                           word_at(spec->facts, spec->n_facts, place), error);
    if (!spec->facts_cover_shared &&
        !same_bytes(kept->shared.data, kept->shared.size, shared->data, shared->size))
        return sameness_refuse(kept, error, "%s changed",
                               spec->commands ? "its options have" : "the shared data has");
    return 0;
}

static struct slice terms_of(const Wire__Job *job)
{
    const struct slice terms = message_pack(
        &MESSAGE(Job, job, .variants = job->variants, .n_variants = job->n_variants,
                 .retries = job->retries, .timeout_ms = job->timeout_ms, .on_error = job->on_error,
                 .priority = job->priority, .limit = job->limit, .uses = job->uses,
                 .n_uses = job->n_uses, .per_node = job->per_node, .expected_ms = job->expected_ms,
                 .after = job->after, .n_after = job->n_after, .after_each = job->after_each)
             ->base);
    must(terms.blob);
    return terms;
}

bool sameness_of_terms(const Wire__Job *a, const Wire__Job *b)
{
    struct slice left = terms_of(a), right = terms_of(b);
    const bool same = same_bytes(left.data, left.size, right.data, right.size);
    slice_release(&left);
    slice_release(&right);
    return same;
}
