/* The broker compares a named job's shared data as bytes. Its facts repeat what is in there, in the
 * user's words, so that a change can be named. */
#include "cli/jobs/recipe.h"

#include "common/alloc.h"
#include "proto/command/lookup.h"
#include "transport/digest.h"

#include <inttypes.h>

static char *list_fact(const char *name, char **items, size_t count)
{
    struct string fact = {0};
    string_add_text(&fact, name);
    for (size_t i = 0; i < count; i++) {
        string_add_text(&fact, i ? "," : "=");
        string_add_text(&fact, items[i]);
    }
    string_add_text(&fact, count ? "" : "=");
    return string_take(&fact);
}

static void add_facts(struct strings *facts, const Command__Template *template)
{
    strings_add(facts, list_fact("columns", template->columns, template->n_columns));
    strings_add(facts, must_format("lines in a package=%" PRIu32, template->lines));
    strings_add(facts, must_format("--shell=%s", template->shell ? "yes" : "no"));
    strings_add(facts, must_format("--seed=%" PRIu64, template->seed));
    strings_add(facts, must_format("--workdir=%s", template->workdir));
    strings_add(facts, must_format("--output=%s", template->output));
    strings_add(facts, list_fact("--depends", template->depends, template->n_depends));
}

/* A program that is missing here may be on the workers, and they will tell. Which shell a host has
 * is not part of a job. */
static void find_program(struct recipe *recipe, const Command__Template *template)
{
    Wire__Job *spec = &recipe->terms.spec;
    const char *name = command_program(recipe->command);
    spec->path = name ? (char *)name : template->words[0];
    if (!name || template->shell || template->commands ||
        binary_find(name, false, &recipe->path, &recipe->absence))
        return;
    spec->path = recipe->path;
    if (!recipe->request->dry_run && digest_file(recipe->path, recipe->digest, NULL) == 0)
        spec->program_digest = (ProtobufCBinaryData){DIGEST_BYTES, recipe->digest};
}

int recipe_identify(struct recipe *recipe, const Command__Template *template, inspan_error *error)
{
    const int code = command_create(template, &recipe->command, error);
    if (code)
        return code;
    template = command_template(recipe->command);
    recipe->shared = message_pack(&template->base);
    must(recipe->shared.blob);
    add_facts(&recipe->facts, template);
    find_program(recipe, template);
    Wire__Job *spec = &recipe->terms.spec;
    spec->commands = true;
    spec->arguments = template->words;
    spec->n_arguments = template->n_words;
    spec->facts = recipe->facts.items;
    spec->n_facts = recipe->facts.count;
    return 0;
}

int recipe_fail(const struct recipe *recipe, const inspan_error *error)
{
    const int status = session_fail(recipe->session, error);
    const struct job *old = &recipe->history.job;
    if (error->code != INSPAN_ECHANGED || !old->command || job_is(old, "done"))
        return status;
    const Wire__Job *now = &recipe->terms.spec, *then = old->spec;
    if (strcmp(now->path, then->path) == 0 && now->program_digest.len &&
        then->program_digest.len == DIGEST_BYTES &&
        memcmp(recipe->digest, then->program_digest.data, DIGEST_BYTES) != 0)
        session_say(recipe->session,
                    "inspan: if it was mended, `inspan retry %s` keeps the results so far and runs "
                    "the rest with it",
                    old->word);
    return status;
}
