/* A request made ready to send: its packages' source, its command, and the message that opens it.
 */
#pragma once

#include "cli/jobs/history.h"
#include "cli/jobs/screen.h"
#include "cli/jobs/source.h"

/* It must not move. */
struct recipe {
    struct session *session;
    const struct request *request;
    struct terms terms; /* its `spec` is the job's */
    struct source source;
    struct screen screen;
    struct history history;
    struct job parent; /* of --after-each */
    struct spans only;
    struct command *command;
    struct slice shared;
    inspan_error absence; /* why the program is not to be found on this host, if so */

    /* What the source and the spec point to. */
    struct inputs_options inputs;
    struct strings placeholders, facts, after, environment;
    char *path;
    uint8_t digest[DIGEST_BYTES];
};

/* Finds all that is wrong with a request before any cluster is started. Either way the caller ends
 * with recipe_fini. */
int recipe_init(struct recipe *recipe, struct session *session, const struct request *request,
                inspan_error *error);
void recipe_fini(struct recipe *recipe);

bool recipe_reads_terminal(const struct recipe *recipe);

/* Connects to the cluster that is to run the job, and settles --after: a kept job is told what it
 * comes after, and an attached one waits here. `stays` is whether the caller awaits the job's end.
 */
int recipe_connect(struct recipe *recipe, bool stays, inspan_error *error);

/* Whether the cluster there is one that a command of this batch job has started for itself. */
bool ends_with_allocation(const char *directory);

/* Connects to the cluster of `where`, starting one if need be; but not inside an allocation unless
 * the caller `stays`, and then `remedy` is the advice. */
int connect_to_compute(struct session *session, const struct whereabouts *where, bool local,
                       bool stays, const char *remedy, inspan_error *error);

/* ---- identity.c ---- */

/* Makes the command, and fills in all that makes a named job the same job. */
int recipe_identify(struct recipe *recipe, const Command__Template *template, inspan_error *error);

/* session_fail, with advice for whoever has mended the program of a job that has work left. */
int recipe_fail(const struct recipe *recipe, const inspan_error *error);
