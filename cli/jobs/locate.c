/* A store has one owner at a time. So a job is asked for where it is open, if anywhere, and a store
 * that is just changing hands is waited for. */
#include "cli/fields.h"
#include "cli/jobs/contact.h"
#include "cli/jobs/job.h"
#include "cli/launch/record.h"
#include "cli/look.h"
#include "cli/query.h"
#include "common/alloc.h"
#include "common/claim.h"
#include "common/error.h"
#include "transport/directory.h"

#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define STORE_CLAIM "store"
#define CLUSTER_LINK "cluster"

struct search {
    struct session *session;
    const struct whereabouts *where;
    const char *given;
    char *store;           /* if it is a named job that lies here, or was given by its path */
    char linked[PATH_MAX]; /* the cluster that last had that open; may be empty */
    char own[PATH_MAX];
    bool last_try;
    struct job *job;
};

static char *store_in(const char *folder, const char *name, const char *suffix)
{
    return must_format("%s/%s%s", strcmp(folder, "/") ? folder : "", name, suffix);
}

char *job_store_path(const struct session *session, const char *name)
{
    return store_in(session->here, name, STORE_SUFFIX);
}

static char *if_folder(char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return path;
    free(path);
    return NULL;
}

/* Spelled as the broker spells it, or that would take it for another store. */
static char *store_by_path(const char *given)
{
    char *start = must_strdup(given), *end = must_strdup(given);
    char *folder = realpath(dirname(start), NULL);
    const char *name = basename(end), *suffix = strrchr(name, '.');
    const bool whole = suffix && strcmp(suffix, STORE_SUFFIX) == 0;
    char *store = folder ? if_folder(store_in(folder, name, whole ? "" : STORE_SUFFIX)) : NULL;
    free(folder);
    free(start);
    free(end);
    return store;
}

char *job_resolve(const struct session *session, const char *given)
{
    if (!*given || strcmp(given, "last") == 0)
        return NULL;
    char *store = strchr(given, '/') ? NULL : if_folder(job_store_path(session, given));
    return store ? store : store_by_path(given);
}

/* A cluster that was started for one run keeps no list of its named jobs. */
static char *newest_store(const struct session *session)
{
    glob_t links = {0};
    char *newest = NULL;
    double newest_s = 0;
    struct stat status;
    glob("*" STORE_SUFFIX "/" CLUSTER_LINK, 0, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        if (lstat(links.gl_pathv[i], &status) != 0)
            continue;
        const double made_s = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
        if (made_s > newest_s) {
            newest = links.gl_pathv[i];
            newest_s = made_s;
        }
    }
    char *store = newest ? store_in(session->here, dirname(newest), "") : NULL;
    globfree(&links);
    return store;
}

static int ask(const struct search *search, inspan_error *error)
{
    return job_ask(search->session, "job", search->store ? search->store : search->given,
                   search->job, error);
}

static int ask_cluster(const struct search *search, const char *directory, inspan_error *error)
{
    const int code = contact_open(search->session, directory, error);
    return code ? code : ask(search, error);
}

static int ask_offline(const struct search *search, inspan_error *error)
{
    const char *directory = search->own;
    if (search->store && !search->where->changes)
        directory = search->store; /* it holds no cluster's store, which so stays free */
    else if (*search->linked)
        directory = search->linked;
    if (!search->store && !look_has_store(directory))
        return error_set(error, INSPAN_ENOCLUSTER,
                         "no cluster is up in %s, and no job '%s' is kept there or in this "
                         "directory",
                         directory, search->given);
    const int code = contact_open_offline(search->session, directory, error);
    return code ? code : ask(search, error);
}

static bool is_missing(int code)
{
    return code == INSPAN_ENOTFOUND || code == INSPAN_ENOCLUSTER;
}

static int ask_elsewhere(const struct search *search, inspan_error *error)
{
    json_t *clusters = look_for_clusters();
    const size_t count = json_array_size(clusters);
    int code = INSPAN_ENOTFOUND;
    if (count == 1)
        code = ask_cluster(search, field_text(json_array_get(clusters, 0), "dir"), error);
    if (is_missing(code))
        code = ask_offline(search, error);
    if (is_missing(code) && count > 1)
        code = error_set(error, INSPAN_EINVAL,
                         "%zu clusters are up; choose one with --dir or INSPAN_DIR (`inspan "
                         "status` lists them)",
                         count);
    json_decref(clusters);
    return code;
}

/* Between two of its brokers, a cluster's stores are free but not to be taken. */
static int check_not_restarting(const struct search *search, inspan_error *error)
{
    const char *directory = search->store ? search->linked : search->own;
    if (!*directory || search->where->take_over || (search->store && search->last_try) ||
        !claim_is_live(directory, SUPERVISOR_CLAIM))
        return 0;
    look_explain_silence(directory, error);
    return error->code = search->last_try ? INSPAN_ENOCLUSTER : INSPAN_ESTOPPED;
}

static int try_everywhere(struct search *search, inspan_error *error)
{
    memset(search->linked, 0, sizeof search->linked);
    char *link = search->store ? store_in(search->store, CLUSTER_LINK, "") : NULL;
    const bool linked = link && readlink(link, search->linked, sizeof search->linked - 1) > 0;
    free(link);
    int code = linked ? ask_cluster(search, search->linked, error) : INSPAN_ENOCLUSTER;
    if (code == INSPAN_ENOCLUSTER && strcmp(search->linked, search->own) != 0)
        code = ask_cluster(search, search->own, error);
    if (code != INSPAN_ENOCLUSTER || (code = check_not_restarting(search, error)))
        return code;
    return search->store || look_is_directed(search->where->directory)
               ? ask_offline(search, error)
               : ask_elsewhere(search, error);
}

/* Whoever opens the store next then finds it free. */
static int take_over(const struct search *search, inspan_error *error)
{
    char *store =
        search->store ? must_strdup(search->store) : store_in(search->own, CLUSTER_STORE_NAME, "");
    struct claim *claim = NULL;
    const int code = claim_take(store, STORE_CLAIM, true, &claim, error);
    claim_release(claim);
    free(store);
    return code;
}

static int keep_trying(struct search *search, inspan_error *error)
{
    for (const uint64_t since_ms = now_ms();;) {
        search->last_try = now_ms() - since_ms >= QUERY_TIMEOUT_MS;
        int code = try_everywhere(search, error);
        if ((code != INSPAN_EBUSY && code != INSPAN_ESTOPPED) || search->last_try)
            return code;
        contact_close(search->session);
        if (code == INSPAN_EBUSY && search->where->take_over && (code = take_over(search, error)))
            return code;
        if ((code = session_sleep(search->session, 10 * nap_length_ms(since_ms), error)))
            return code;
    }
}

int job_find(struct session *session, const struct whereabouts *where, const char *given,
             struct job *job, inspan_error *error)
{
    char *wanted = must_strdup(given);
    struct search search = {session, where, wanted, job_resolve(session, wanted), .job = job};
    int code = directory_find(where->directory, search.own, error);
    if (!code && !search.store && strchr(wanted, '/'))
        code = error_set(error, INSPAN_ENOTFOUND, "there is no kept job at %s", wanted);
    if (!code)
        code = keep_trying(&search, error);
    if (is_missing(code) && strcmp(wanted, "last") == 0 && (search.store = newest_store(session)))
        code = keep_trying(&search, error);
    if (code == INSPAN_EBUSY)
        error_set(error, code, "%s; if you are sure that it is gone, give --take-over",
                  error->message);
    free(search.store);
    free(wanted);
    return code;
}
