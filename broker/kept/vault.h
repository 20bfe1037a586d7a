/* A vault is an open store, and the records of its jobs.
 *
 * A named job's vault is open only while the job is in use, so that another cluster can have it
 * next. The cluster's own stays open; besides unnamed jobs it has a record that points to each
 * named job that the cluster is to resume, or to know by its id. */
#pragma once

#include "broker/state.h"
#include "broker/store/store.h"

struct vault;

struct entry {
    struct list node, in_held;
    uint64_t key;
    Wire__Record *record;
    struct kept *kept; /* while it is loaded */
    bool forgotten;
};

/* Somebody who waits for a vault. */
struct caller {
    struct list node;
    bool create, take_over;
    /* `vault` is NULL on failure. */
    void (*on_vault)(struct caller *caller, struct vault *vault, const inspan_error *error);
};

/* Somebody whose answer must wait until a vault that is no longer used has been let go of. */
struct leaver {
    struct list node;
    void (*on_left)(struct leaver *leaver);
};

struct vault {
    struct list node;
    struct broker *broker;
    char *path;
    bool own; /* the cluster's */
    enum {
        VAULT_CLOSED,
        VAULT_OPENING,
        VAULT_OPEN,
        VAULT_CLOSING
    } state;
    bool creating, claimed;
    struct store *store;
    inspan_error error;  /* it takes no more writes */
    struct list entries; /* by key */
    struct list held;    /* those that wait for another job to be mended */
    uint64_t last_key;
    struct list loaded; /* kept jobs */
    unsigned forgetting;
    struct list callers, leavers;
    struct chore update;
};

/* Where a named job lives; the caller frees it. */
char *store_path(const char *directory, const char *name);

/* Opens the store at `path`, or the cluster's if that is NULL. The caller hears later. */
void vault_call(struct broker *broker, const char *path, struct caller *caller);
void vault_leave(struct vault *vault, struct leaver *leaver);
void vault_changed(struct vault *vault);

/* The cluster's, if it is open. */
struct vault *vault_of_cluster(const struct broker *broker);

/* Ends all of its jobs with that error, unless it is NULL. Returns whether it was. */
bool vault_check(struct vault *vault, const inspan_error *error);

/* Not stored until vault_save. */
struct entry *vault_add(struct vault *vault, const Wire__Record *record);
void vault_save(struct vault *vault, struct entry *entry, const Wire__Record *record,
                store_done_cb callback, void *user);

/* It must not be loaded. */
void vault_forget(struct vault *vault, struct entry *entry);

/* In a named job's vault: the job, or the replacement that is being written. NULL if none. */
struct entry *vault_current(const struct vault *vault);
bool vault_has_draft(const struct vault *vault);

/* ---- heir.c: who may take a store over from a broker that was lost with it ---- */

/* When the store has been claimed; and before it is let go of. */
void heir_name(const struct vault *vault);
void heir_drop(const struct vault *vault);

/* Whether an earlier broker of this cluster left it open. */
bool heir_is_us(const struct vault *vault);
