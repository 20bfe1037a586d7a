/* Finds the job that a user means; and keeps the records by which the cluster's store points to
 * named jobs, so that they are resumed after a restart and can be found by id. */
#include "broker/kept/kept.h"

#include "common/error.h"
#include "common/log.h"

#include <stdlib.h>
#include <unistd.h>

#define RESUME_TRIES 20
#define RESUME_PAUSE_US 50000

static void finish(struct finder *finder, struct kept *kept, const inspan_error *error)
{
    char *reference = finder->reference;
    inspan_error missing;
    error_set(&missing, INSPAN_ENOTFOUND, "there is no kept job '%s'", reference);
    finder->on_found(finder, kept,
                     kept                                        ? NULL
                     : !error || error->code == INSPAN_ENOTFOUND ? &missing
                                                                 : error);
    free(reference);
}

static void on_named_vault(struct caller *caller, struct vault *vault, const inspan_error *error)
{
    struct entry *entry = vault ? vault_current(vault) : NULL;
    finish(CONTAINER_OF(caller, struct finder, caller), entry ? kept_load(vault, entry) : NULL,
           error);
}

static bool has_id(const struct entry *entry, const char *start)
{
    char id[JOB_ID_TEXT];
    return strlen(start) >= SHORTEST_ID &&
           strncasecmp(job_id_text(id, entry->record->id.data), start, strlen(start)) == 0;
}

/* The latest of that name wins; the start of an id must be that of only one. */
static int search(const struct vault *vault, const char *reference, struct entry **found,
                  inspan_error *error)
{
    const bool whole_id = strlen(reference) == JOB_ID_TEXT - 1;
    for (const struct list *node = vault->entries.prev; node != &vault->entries;
         node = node->prev) {
        struct entry *entry = CONTAINER_OF(node, struct entry, node);
        if (entry->forgotten)
            continue;
        const bool named = strcmp(reference, "last") == 0 ||
                           (reference[0] && strcmp(entry->record->name, reference) == 0);
        if (!named && !has_id(entry, reference))
            continue;
        if (!named && *found)
            return error_set(error, INSPAN_EINVAL, "several jobs' ids start with '%s'", reference);
        *found = entry;
        if (named || whole_id)
            break;
    }
    return 0;
}

static void on_own_vault(struct caller *caller, struct vault *vault, const inspan_error *error)
{
    struct finder *finder = CONTAINER_OF(caller, struct finder, caller);
    struct entry *entry = NULL;
    inspan_error ambiguous;
    if (vault && search(vault, finder->reference, &entry, &ambiguous) != 0) {
        finish(finder, NULL, &ambiguous);
    } else if (entry && entry->record->store[0]) {
        caller->on_vault = on_named_vault;
        vault_call(finder->broker, entry->record->store, caller);
    } else {
        finish(finder, entry ? kept_load(vault, entry) : NULL, error);
    }
}

void finder_start(struct finder *finder, struct broker *broker, const char *reference,
                  const char *directory)
{
    finder->broker = broker;
    finder->reference = must_strdup(reference);
    char *path = reference[0] == '/' ? must_strdup(reference) : store_path(directory, reference);
    const bool named = reference[0] == '/' ||
                       (directory[0] && job_name_valid(reference) && access(path, F_OK) == 0);
    finder->caller = (struct caller){.on_vault = named ? on_named_vault : on_own_vault};
    vault_call(broker, named ? path : NULL, &finder->caller);
    free(path);
}

char *finder_reference(const struct kept *kept)
{
    char id[JOB_ID_TEXT];
    return must_strdup(kept->vault->own ? job_id_text(id, kept->id) : kept->vault->path);
}

/* ---- Pointers ---- */

bool finder_lists_all(const struct broker *broker)
{
    const struct vault *vault = vault_of_cluster(broker);
    if (vault)
        LIST_EACH (struct entry, entry, &vault->entries, node)
            if (entry->record->listed)
                return true;
    return !broker->options.until_idle;
}

struct pointing {
    struct caller caller;
    struct kept *kept;
    Wire__Record *record;
};

/* The named job's own store has all that matters, so it goes on if the cluster's fails. */
static void on_pointed(void *user, const inspan_error *error)
{
    struct pointing *pointing = user;
    if (error && error->code != INSPAN_ENOTFOUND)
        log_warning("%s will not resume by itself after a restart: %s",
                    kept_label(pointing->kept).text, error->message);
    pointing->kept->writes--;
    pointing->kept->pointings--;
    kept_changed(pointing->kept);
    message_free(pointing->record);
    free(pointing);
}

static struct entry *pointer_to(const struct vault *vault, const char *path)
{
    LIST_EACH (struct entry, entry, &vault->entries, node)
        if (strcmp(entry->record->store, path) == 0)
            return entry;
    return NULL;
}

/* A job that starts again moves to the end, and so is the last. */
static void on_vault_for_pointer(struct caller *caller, struct vault *vault,
                                 const inspan_error *error)
{
    struct pointing *pointing = CONTAINER_OF(caller, struct pointing, caller);
    const Wire__Record *record = pointing->record;
    struct entry *entry = vault ? pointer_to(vault, record->store) : NULL;
    const bool starts = entry && record->state == WIRE__RECORD__STATE__RUNNING &&
                        entry->record->state != record->state &&
                        entry->record->state != WIRE__RECORD__STATE__HELD;
    struct entry *kept_entry = starts ? NULL : entry;
    if (vault && caller->create)
        vault_save(vault, kept_entry ? kept_entry : vault_add(vault, record), record, on_pointed,
                   pointing);
    if (entry && (starts || !caller->create))
        vault_forget(vault, entry);
    if (!vault || !caller->create)
        on_pointed(pointing, error);
}

static bool is_unfinished(const Wire__Record *record)
{
    return record->state == WIRE__RECORD__STATE__RUNNING ||
           record->state == WIRE__RECORD__STATE__HELD;
}

void finder_point_to(struct kept *kept)
{
    Wire__Record record = *kept->entry->record;
    record.store = kept->vault->path;
    struct pointing *pointing = must_alloc(1, sizeof *pointing);
    pointing->kept = kept;
    pointing->record = must(message_copy(&record.base));
    pointing->caller.on_vault = on_vault_for_pointer;
    pointing->caller.create = !kept->entry->forgotten &&
                              (is_unfinished(&record) || record.listed) &&
                              !kept->vault->broker->options.offline;
    kept->writes++;
    kept->pointings++;
    vault_call(kept->vault->broker, NULL, &pointing->caller);
}

/* ---- Resuming ---- */

struct waking {
    struct finder finder;
    struct tenant tenant;
    Wire__Record__State state; /* as the cluster's store has it */
};

static void on_awake(struct tenant *tenant)
{
    struct waking *waking = CONTAINER_OF(tenant, struct waking, tenant);
    struct kept *kept = tenant->kept;
    const bool cut_short = kept->record.state == WIRE__RECORD__STATE__RUNNING && !kept->awake;
    if (kept->error.code == 0 && (cut_short || kept->record.state == WIRE__RECORD__STATE__HELD))
        runner_activate(kept, false, false);
    else if (kept->error.code == 0 && !kept->vault->own && kept->record.state != waking->state)
        finder_point_to(kept);
    tenant_leave(tenant);
    free(waking);
}

static void on_found_to_wake(struct finder *finder, struct kept *kept, const inspan_error *error)
{
    struct waking *waking = CONTAINER_OF(finder, struct waking, finder);
    struct vault *own = vault_of_cluster(finder->broker);
    struct entry *pointer = own ? pointer_to(own, finder->reference) : NULL;
    if (kept) {
        tenant_enter(&waking->tenant, kept);
        return;
    }
    log_warning("cannot resume a job: %s", error->message);
    if (pointer && error->code == INSPAN_ENOTFOUND)
        vault_forget(own, pointer);
    free(waking);
}

static void wake(struct vault *vault, struct entry *entry)
{
    struct waking *waking = must_alloc(1, sizeof *waking);
    waking->finder.on_found = on_found_to_wake;
    waking->tenant.update = on_awake;
    waking->state = entry->record->state;
    if (entry->record->store[0])
        finder_start(&waking->finder, vault->broker, entry->record->store, "");
    else
        tenant_enter(&waking->tenant, kept_load(vault, entry));
}

void finder_wake_held(const struct kept *parent)
{
    const struct broker *broker = parent->vault->broker;
    struct vault *vault = vault_of_cluster(broker);
    if (!vault || broker->phase >= BROKER_DRAINING || broker->options.offline)
        return;
    char *reference = finder_reference(parent);
    LIST_EACH (struct entry, entry, &vault->held, in_held)
        if (strcmp(entry->record->held_by, reference) == 0)
            wake(vault, entry);
    free(reference);
}

void finder_resume(struct vault *vault)
{
    struct broker *broker = vault->broker;
    if (broker->phase >= BROKER_DRAINING)
        return;
    LIST_EACH (struct entry, entry, &vault->entries, node) {
        if (is_unfinished(entry->record) && !broker->options.offline)
            wake(vault, entry);
        else if (vault->last_key - entry->key < STATUS_HISTORY_JOBS)
            status_remember(broker, status_of_record(entry->record));
    }
}

struct resuming {
    struct caller caller;
    struct broker *broker;
    unsigned tries;
};

/* Somebody who was looking at the stopped cluster may have the store for a moment more. There is no
 * client yet to be held up by a sleep. */
static void on_resumed(struct caller *caller, struct vault *vault, const inspan_error *error)
{
    struct resuming *resuming = CONTAINER_OF(caller, struct resuming, caller);
    struct broker *broker = resuming->broker;
    if (error && error->code == INSPAN_EBUSY && !broker->options.offline &&
        ++resuming->tries < RESUME_TRIES) {
        usleep(RESUME_PAUSE_US);
        vault_call(broker, NULL, caller);
        return;
    }
    if (error && error->code != INSPAN_ENOTFOUND && !broker->options.offline)
        log_error("cannot resume the cluster's jobs: %s", error->message);
    broker->resumed = true;
    broker_changed(broker);
    free(resuming);
}

void keeper_resume(struct broker *broker)
{
    struct resuming *resuming = must_alloc(1, sizeof *resuming);
    *resuming = (struct resuming){{.on_vault = on_resumed}, broker};
    vault_call(broker, NULL, &resuming->caller);
}
