#include "cli/look.h"

#include "cli/capacity.h"
#include "cli/fields.h"
#include "cli/launch/record.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/query.h"
#include "common/alloc.h"
#include "common/claim.h"
#include "common/error.h"
#include "common/smallfile.h"
#include "transport/directory.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

struct candidate {
    char *directory;
    struct query query;
};

/* All at once, so that dead clusters cost one timeout between them. */
static void ask_all(struct events *events, struct candidate *candidates, size_t count)
{
    const uint64_t deadline_ms = now_ms() + QUERY_TIMEOUT_MS;
    for (size_t i = 0; i < count; i++)
        query_open(&candidates[i].query, events, candidates[i].directory, "summary");
    for (size_t i = 0; i < count; i++)
        while (!candidates[i].query.done && now_ms() < deadline_ms)
            events_wait(events, deadline_ms);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static struct candidate *list_candidates(size_t *count)
{
    char root[PATH_MAX];
    struct dirent **entries = NULL;
    const int found =
        directory_root(root, NULL) ? 0 : scandir(root, &entries, is_visible, versionsort);
    struct candidate *candidates = must_alloc(found > 0 ? (size_t)found : 1, sizeof *candidates);
    *count = 0;
    for (int i = 0; i < found; i++) {
        char *directory = must_format("%s/%s", root, entries[i]->d_name);
        struct address address;
        if (directory_read_address(directory, &address, NULL) == 0)
            candidates[(*count)++].directory = directory;
        else
            free(directory);
        free(entries[i]);
    }
    free((void *)entries);
    return candidates;
}

json_t *look_for_clusters(void)
{
    json_t *clusters = must(json_array());
    struct events events;
    if (events_init(&events, NULL))
        return clusters;
    size_t count;
    struct candidate *candidates = list_candidates(&count);
    ask_all(&events, candidates, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *status = candidates[i].query.answer;
        if (status)
            json_array_append_new(clusters,
                                  json_pack("{ss ss ss}", "dir", candidates[i].directory, "host",
                                            field_text(json_object_get(status, "broker"), "host"),
                                            "summary", capacity_describe(status).text));
        query_close(&candidates[i].query);
        free(candidates[i].directory);
    }
    events_fini(&events);
    free(candidates);
    return clusters;
}

static void print_clusters(json_t *clusters, bool json)
{
    if (json) {
        json_t *answer = must(json_pack("{sO}", "clusters", clusters));
        output_json(answer);
        json_decref(answer);
        return;
    }
    output_line("%zu clusters are up; choose one with --dir or INSPAN_DIR",
                json_array_size(clusters));
    struct table *table = table_create("DIRECTORY BROKER WORKERS");
    size_t i;
    const json_t *cluster;
    json_array_foreach (clusters, i, cluster) {
        table_cell(table, "%s", field_text(cluster, "dir"));
        table_cell(table, "%s", field_text(cluster, "host"));
        table_cell(table, "%s", field_text(cluster, "summary"));
    }
    table_finish(table, true);
}

/* Leaves `error` as it is if no cluster is up, and clears it if they were listed. */
static json_t *ask_elsewhere(const char *request, bool json, inspan_error *error)
{
    json_t *clusters = look_for_clusters();
    json_t *answer = NULL;
    if (json_array_size(clusters) == 1) {
        answer = query_ask(field_text(json_array_get(clusters, 0), "dir"), request,
                           QUERY_TIMEOUT_MS, error);
    } else if (json_array_size(clusters) > 1) {
        print_clusters(clusters, json);
        error->code = 0;
    }
    json_decref(clusters);
    return answer;
}

bool look_is_directed(const char *given_directory)
{
    const char *variable = getenv("INSPAN_DIR");
    return given_directory || (variable && *variable);
}

void look_explain_silence(const char *directory, inspan_error *error)
{
    error_set(error, INSPAN_ENOCLUSTER,
              "the cluster of %s does not answer: it is starting, stopping or in trouble; "
              "see %s/log",
              directory, directory);
}

bool look_has_store(const char *directory)
{
    char path[PATH_MAX];
    return smallfile_path(path, directory, CLUSTER_STORE_NAME) == 0 && access(path, F_OK) == 0;
}

static json_t *ask(const char *given, const char *request, bool json, inspan_error *error)
{
    char directory[PATH_MAX];
    if (directory_find(given, directory, error))
        return NULL;
    json_t *answer = query_ask(directory, request, QUERY_TIMEOUT_MS, error);
    if (answer || error->code != INSPAN_ENOCLUSTER)
        return answer;
    if (claim_is_live(directory, SUPERVISOR_CLAIM)) {
        look_explain_silence(directory, error);
        return NULL;
    }
    return look_is_directed(given) || claim_is_live(directory, BROKER_CLAIM)
               ? NULL
               : ask_elsewhere(request, json, error);
}

json_t *look(const char *given_directory, const char *request, bool json, int *status)
{
    inspan_error error = {0};
    json_t *answer = ask(given_directory, request, json, &error);
    *status = answer || !error.code ? 0 : output_failure(&error);
    return answer;
}

static void show(const struct view *view, json_t *status, bool json)
{
    if (!json) {
        view->print(status);
        return;
    }
    json_t *selection = must(view->select(status));
    output_json(selection);
    json_decref(selection);
}

int look_at_status(const struct view *view, int argc, const char **argv)
{
    char *directory = NULL;
    int json = 0, status;
    const struct poptOption options[] = {OPTION_DIR(&directory), OPTION_JSON(&json), POPT_TABLEEND};
    const struct usage usage = {view->synopsis, view->description, options};
    if (options_parse(&usage, argc, argv, &status)) {
        json_t *answer = look(directory, "status", json, &status);
        if (answer)
            show(view, answer, json);
        json_decref(answer);
    }
    options_free(&usage);
    return status;
}
