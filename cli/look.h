/* What the commands that only look have in common. */
#pragma once

#include <inspan/error.h>

#include <jansson.h>
#include <stdbool.h>

/* Asks the cluster that the user means: the one that is named, else this host's or batch job's own,
 * else the only one that is up. Returns its answer, which the caller owns. Otherwise it has printed
 * an error or the list of clusters, and `status` is the exit status. */
json_t *look(const char *given_directory, const char *request, bool json, int *status);

/* Whether the user has named a cluster, by --dir or INSPAN_DIR. */
bool look_is_directed(const char *given_directory);

/* The clusters of the root that answer: [{"dir", "host", "summary"}]. The caller owns it. */
json_t *look_for_clusters(void);

/* For a cluster that has a supervisor and no broker that answers. */
void look_explain_silence(const char *directory, inspan_error *error);

/* Whether a cluster directory holds kept jobs, or once did. */
#define CLUSTER_STORE_NAME "jobs"
bool look_has_store(const char *directory);

/* A subcommand that shows the answer to "status", and has only --dir and --json. */
struct view {
    const char *synopsis, *description;
    json_t *(*select)(json_t *status); /* makes what --json prints */
    void (*print)(const json_t *status);
};

int look_at_status(const struct view *view, int argc, const char **argv);
