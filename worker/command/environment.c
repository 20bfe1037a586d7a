#include "worker/command/environment.h"

#include "common/alloc.h"
#include "proto/command/script.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The submitter has these too if it is a command itself. */
static bool is_ours(const char *entry)
{
    static const char *const names[] = {
        "INSPAN_JOB=", "INSPAN_VARIANT=", "INSPAN_INDEX=", "INSPAN_ATTEMPT=", "TMPDIR="};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (starts_with(entry, names[i]))
            return true;
    return starts_with(entry, SCRIPT_VARIABLE_PREFIX) &&
           isdigit((unsigned char)entry[strlen(SCRIPT_VARIABLE_PREFIX)]);
}

void environment_init(struct environment *environment, const inspan_task *task, bool has_workdir)
{
    *environment = (struct environment){0};
    for (char **entry = environ; *entry; entry++)
        if (!is_ours(*entry) && !(has_workdir && starts_with(*entry, "PWD=")))
            strings_add(&environment->entries, *entry);
    const ProtobufCBinaryData *id = &task_terms(task)->job_id;
    char text[JOB_ID_TEXT];
    snprintf(environment->job, sizeof environment->job, "INSPAN_JOB=%s",
             id->len == JOB_ID_BYTES ? job_id_text(text, id->data) : "");
    snprintf(environment->variant, sizeof environment->variant, "INSPAN_VARIANT=%u",
             inspan_task_variant(task));
    strings_add(&environment->entries, environment->job);
    strings_add(&environment->entries, environment->variant);
    environment->common = environment->entries.count;
}

void environment_fini(struct environment *environment)
{
    strings_fini(&environment->entries);
    strings_free(&environment->own);
}

static void add_all(struct strings *entries, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(entries, more->items[i]);
}

char **environment_for(struct environment *environment, const inspan_task *task,
                       const struct invocation *invocation, const char *temporary)
{
    struct strings *own = &environment->own;
    strings_free(own);
    strings_add(own, must_format("INSPAN_INDEX=%" PRIu64, inspan_task_index(task)));
    strings_add(own, must_format("INSPAN_ATTEMPT=%u", inspan_task_attempt(task)));
    strings_add(own, must_format("TMPDIR=%s", temporary));
    char workdir[PATH_MAX];
    if (invocation->workdir && realpath(invocation->workdir, workdir))
        strings_add(own, must_format("PWD=%s", workdir));
    environment->entries.count = environment->common;
    add_all(&environment->entries, own);
    add_all(&environment->entries, &invocation->variables);
    return environment->entries.items;
}
