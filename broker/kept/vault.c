#include "broker/kept/kept.h"

#include "common/error.h"
#include "common/log.h"

#include <stdlib.h>
#include <unistd.h>

#define FULL_WAIT_MS 20000
#define CLUSTER_STORE "jobs"
#define CLUSTER_LINK "cluster" /* in a named job's folder: where to ask while it is open */

char *store_path(const char *directory, const char *name)
{
    return must_format("%s/%s.inspan", strcmp(directory, "/") == 0 ? "" : directory, name);
}

void vault_changed(struct vault *vault)
{
    hub_defer(vault->broker->hub, &vault->update);
}

static void entry_destroy(struct entry *entry)
{
    list_remove(&entry->node);
    list_remove(&entry->in_held);
    message_free(entry->record);
    free(entry);
}

static void set_record(struct vault *vault, struct entry *entry, Wire__Record *record)
{
    message_free(entry->record);
    entry->record = record;
    list_keep(&vault->held, &entry->in_held, record->state == WIRE__RECORD__STATE__HELD);
}

static struct entry *entry_create(struct vault *vault, uint64_t key, Wire__Record *record)
{
    struct entry *entry = must_alloc(1, sizeof *entry);
    entry->key = vault->last_key = key;
    set_record(vault, entry, record);
    list_add(&vault->entries, &entry->node);
    return entry;
}

struct entry *vault_add(struct vault *vault, const Wire__Record *record)
{
    return entry_create(vault, vault->last_key + 1, must(message_copy(&record->base)));
}

void vault_save(struct vault *vault, struct entry *entry, const Wire__Record *record,
                store_done_cb callback, void *user)
{
    struct slice bytes = message_pack(&record->base);
    must(bytes.blob);
    store_put_job(vault->store, entry->key, &bytes, callback, user);
    set_record(vault, entry, must(wire__record__unpack(NULL, bytes.size, bytes.data)));
    slice_release(&bytes);
}

bool vault_check(struct vault *vault, const inspan_error *error)
{
    if (error && vault->error.code == 0) {
        log_error("%s", error->message);
        vault->error = *error;
        LIST_EACH (struct kept, kept, &vault->loaded, node)
            kept_halt(kept, error);
        vault_changed(vault);
    }
    return !error;
}

static void on_forgotten(void *user, const inspan_error *error)
{
    struct vault *vault = user;
    vault->forgetting--;
    vault_check(vault, error);
    vault_changed(vault);
}

void vault_forget(struct vault *vault, struct entry *entry)
{
    vault->forgetting++;
    store_forget_job(vault->store, entry->key, on_forgotten, vault);
    entry_destroy(entry);
}

static bool is_draft(const struct entry *entry)
{
    return entry->record->state == WIRE__RECORD__STATE__DRAFT;
}

struct entry *vault_current(const struct vault *vault)
{
    struct entry *current = NULL;
    LIST_EACH (struct entry, entry, &vault->entries, node)
        if (!is_draft(entry) && !entry->forgotten)
            current = entry;
    return current;
}

bool vault_has_draft(const struct vault *vault)
{
    const struct entry *last = LIST_BACK(&vault->entries, struct entry, node);
    return last && is_draft(last) && !last->forgotten;
}

struct vault *vault_of_cluster(const struct broker *broker)
{
    LIST_EACH (struct vault, vault, &broker->vaults, node)
        if (vault->own && vault->state == VAULT_OPEN && vault->error.code == 0)
            return vault;
    return NULL;
}

/* `cluster` may be NULL. The link is only a hint, so failing to make it is no error. */
static void link_cluster(const struct vault *vault, const char *cluster)
{
    char *link = must_format("%s/" CLUSTER_LINK, vault->path);
    unlink(link);
    if (cluster && symlink(cluster, link) != 0)
        log_warning("cannot make %s", link);
    free(link);
}

/* A replacement that was cut short leaves a draft, or the job that it replaced. */
static void tidy_named(struct vault *vault)
{
    const struct entry *current = vault_current(vault);
    LIST_EACH (struct entry, entry, &vault->entries, node)
        if (entry != current)
            vault_forget(vault, entry);
    if (!vault->broker->options.offline)
        link_cluster(vault, vault->broker->options.directory);
}

static int read_entries(struct vault *vault, const struct stored_job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Wire__Record *record = wire__record__unpack(NULL, jobs[i].record.size, jobs[i].record.data);
        if (!record || record->id.len != JOB_ID_BYTES) {
            message_free(record);
            return error_set(&vault->error, INSPAN_EDAMAGED,
                             "the store in %s is damaged: a job's record cannot be read",
                             vault->path);
        }
        entry_create(vault, jobs[i].key, record);
    }
    return 0;
}

/* Callers who would have made the store get another try. */
static void fail_callers(struct vault *vault)
{
    const bool again = vault->error.code == INSPAN_ENOTFOUND && !vault->creating;
    struct list callers;
    list_move(&callers, &vault->callers);
    LIST_EACH (struct caller, caller, &callers, node) {
        list_remove(&caller->node);
        if (again && caller->create)
            list_add(&vault->callers, &caller->node);
        else
            caller->on_vault(caller, NULL, &vault->error);
    }
}

static void on_opened(void *user, const struct stored_job *jobs, size_t count,
                      const inspan_error *error)
{
    struct vault *vault = user;
    vault->state = VAULT_OPEN;
    vault_changed(vault);
    vault->claimed = !error;
    if (error)
        vault->error = *error;
    else
        heir_name(vault);
    if (error || read_entries(vault, jobs, count) != 0)
        fail_callers(vault);
    else if (vault->own)
        finder_resume(vault);
    else
        tidy_named(vault);
}

static void open_store(struct vault *vault)
{
    struct store_options options = {vault->path, .full_wait_ms = FULL_WAIT_MS,
                                    .take_over = vault->broker->options.take_over && vault->own &&
                                                 vault->broker->phase < BROKER_SERVING};
    options.take_over |= heir_is_us(vault);
    LIST_EACH (struct caller, caller, &vault->callers, node) {
        options.create |= caller->create;
        options.take_over |= caller->take_over;
    }
    vault->state = VAULT_OPENING;
    vault->creating = options.create;
    vault->error.code = 0;
    vault->last_key = 0;
    vault->store = store_open(vault->broker->hub->loop, &options, on_opened, vault);
}

static void on_closed(void *user, const inspan_error *error)
{
    struct vault *vault = user;
    if (error && vault->error.code == 0)
        log_error("%s", error->message);
    vault->state = VAULT_CLOSED;
    vault_changed(vault);
}

static void close_store(struct vault *vault)
{
    if (vault->claimed && vault->error.code != INSPAN_EBUSY)
        heir_drop(vault);
    if (!vault->own && vault->error.code == 0 && list_empty(&vault->entries))
        link_cluster(vault, NULL);
    LIST_EACH (struct entry, entry, &vault->entries, node)
        entry_destroy(entry);
    vault->state = VAULT_CLOSING;
    store_close(vault->store, on_closed, vault);
}

static void serve_callers(struct vault *vault)
{
    for (struct caller *caller;
         vault->error.code == 0 && (caller = LIST_FRONT(&vault->callers, struct caller, node));) {
        list_remove(&caller->node);
        caller->on_vault(caller, vault, NULL);
    }
}

static void on_update(struct chore *chore)
{
    struct vault *vault = CONTAINER_OF(chore, struct vault, update);
    struct broker *broker = vault->broker;
    if (vault->state == VAULT_OPEN) {
        serve_callers(vault);
        const bool stays = vault->own && vault->error.code == 0 && broker->phase < BROKER_DRAINING;
        if (!stays && list_empty(&vault->loaded) && vault->forgetting == 0)
            close_store(vault);
    }
    if (vault->state != VAULT_CLOSING && vault->forgetting == 0) {
        for (struct leaver *leaver; (leaver = LIST_FRONT(&vault->leavers, struct leaver, node));) {
            list_remove(&leaver->node);
            leaver->on_left(leaver);
        }
    }
    broker_changed(broker);
    if (vault->state == VAULT_CLOSED && !list_empty(&vault->callers)) {
        open_store(vault);
    } else if (vault->state == VAULT_CLOSED) {
        list_remove(&vault->node);
        list_remove(&vault->update.node);
        free(vault->path);
        free(vault);
    }
}

static struct vault *vault_create(struct broker *broker, const char *path)
{
    struct vault *vault = must_alloc(1, sizeof *vault);
    vault->broker = broker;
    vault->own = !path;
    vault->path =
        path ? must_strdup(path) : must_format("%s/" CLUSTER_STORE, broker->options.directory);
    vault->update.run = on_update;
    list_init(&vault->entries);
    list_init(&vault->held);
    list_init(&vault->loaded);
    list_init(&vault->callers);
    list_init(&vault->leavers);
    list_add(&broker->vaults, &vault->node);
    return vault;
}

void vault_call(struct broker *broker, const char *path, struct caller *caller)
{
    char real[PATH_MAX];
    if (path && realpath(path, real))
        path = real;
    struct vault *found = NULL;
    LIST_EACH (struct vault, vault, &broker->vaults, node)
        if (path ? strcmp(vault->path, path) == 0 : vault->own)
            found = vault;
    if (!found)
        found = vault_create(broker, path);
    list_add(&found->callers, &caller->node);
    vault_changed(found);
}

void vault_leave(struct vault *vault, struct leaver *leaver)
{
    list_add(&vault->leavers, &leaver->node);
    vault_changed(vault);
}

void keeper_stop(struct broker *broker)
{
    LIST_EACH (struct vault, vault, &broker->vaults, node) {
        LIST_EACH (struct kept, kept, &vault->loaded, node)
            kept_changed(kept);
        vault_changed(vault);
    }
}

bool keeper_is_busy(const struct broker *broker)
{
    LIST_EACH (struct vault, vault, &broker->vaults, node)
        if (vault != vault_of_cluster(broker) || broker->phase >= BROKER_DRAINING ||
            !list_empty(&vault->loaded) || !list_empty(&vault->callers) || vault->forgetting)
            return true;
    return false;
}
