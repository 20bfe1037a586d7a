/* Loading, saving and unloading a kept job, and its traffic with the store. */
#include "broker/kept/kept.h"

#include "common/error.h"

#include <stdio.h>
#include <stdlib.h>

/* An operation of the store. */
struct errand {
    struct kept *kept;
    enum row_kind kind;
    struct batch row;
    void (*on_rows)(void *user, const struct batch *rows, size_t count);
    void *user;
};

void kept_changed(struct kept *kept)
{
    hub_defer(kept->vault->broker->hub, &kept->update);
}

void kept_halt(struct kept *kept, const inspan_error *error)
{
    if (kept->error.code == 0)
        kept->error = *error;
    kept_changed(kept);
}

void kept_forget(struct kept *kept)
{
    inspan_error error;
    error_set(&error, INSPAN_ENOTFOUND, "%s was forgotten or replaced", kept_label(kept).text);
    kept->entry->forgotten = true;
    kept_halt(kept, &error);
}

void kept_missing(struct kept *kept, uint64_t index)
{
    inspan_error error;
    error_set(&error, INSPAN_EDAMAGED, "the store in %s is damaged: item %llu is missing",
              kept->vault->path, (unsigned long long)index);
    if (kept->error.code == 0)
        vault_check(kept->vault, &error);
}

void tenant_enter(struct tenant *tenant, struct kept *kept)
{
    tenant->kept = kept;
    list_add(&kept->tenants, &tenant->node);
    kept_changed(kept);
}

void tenant_leave(struct tenant *tenant)
{
    if (!tenant->kept)
        return;
    list_remove(&tenant->node);
    kept_changed(tenant->kept);
    tenant->kept = NULL;
}

bool kept_is_running(const struct kept *kept)
{
    return kept->record.state == WIRE__RECORD__STATE__RUNNING && kept->awake;
}

bool kept_is_settled(const struct kept *kept)
{
    return !kept_is_running(kept) && kept->writes == 0;
}

struct label kept_label(const struct kept *kept)
{
    struct label label;
    char id[JOB_ID_TEXT];
    if (kept->entry->record->name[0])
        snprintf(label.text, sizeof label.text, "job '%s'", kept->entry->record->name);
    else
        snprintf(label.text, sizeof label.text, "job %.8s", job_id_text(id, kept->id));
    return label;
}

/* ---- Writing ---- */

static void on_written(void *user, const inspan_error *error)
{
    struct kept *kept = user;
    kept->writes--;
    vault_check(kept->vault, error);
    kept_changed(kept);
}

void kept_save(struct kept *kept)
{
    Wire__Record *record = &kept->record;
    record->name = kept->spec->name;
    record->program = kept->spec->path;
    record->code = kept->why.code;
    record->submitted = kept->written;
    record->done = kept->done.total;
    record->failed = kept->failed.total;
    kept->writes++;
    vault_save(kept->vault, kept->entry, record, on_written, kept);
    if (!kept->vault->own && record->state != WIRE__RECORD__STATE__DRAFT)
        finder_point_to(kept);
}

void kept_set_state(struct kept *kept, Wire__Record__State state)
{
    kept->record.state = state;
    if (state == WIRE__RECORD__STATE__RUNNING)
        kept->why = (inspan_error){0};
    kept_save(kept);
    kept_changed(kept);
}

void kept_erase(struct kept *kept, enum row_kind kind, struct span span)
{
    kept->writes++;
    store_erase(kept->vault->store, kept->entry->key, kind, span, on_written, kept);
}

static void note_stored(struct kept *kept, enum row_kind kind, const struct batch *row)
{
    if (kind == ROW_PACKAGES)
        kept->stored = batch_end(row);
    if (kind == ROW_RESULTS || kind == ROW_FAILURE) {
        spans_add(kind == ROW_RESULTS ? &kept->done : &kept->failed, span_of(row));
        spans_add(&kept->answered, span_of(row));
        LIST_EACH (struct tenant, tenant, &kept->tenants, node)
            if (tenant->on_outcome)
                tenant->on_outcome(tenant, kind, row);
    }
    runner_stored(kept, kind, row);
}

static void on_put(void *user, const inspan_error *error)
{
    struct errand *errand = user;
    if (!error)
        note_stored(errand->kept, errand->kind, &errand->row);
    on_written(errand->kept, error);
    batch_release(&errand->row);
    free(errand);
}

void kept_put(struct kept *kept, enum row_kind kind, const struct batch *row)
{
    struct errand *errand = must_alloc(1, sizeof *errand);
    *errand = (struct errand){kept, kind, batch_ref(row)};
    kept->writes++;
    store_put(kept->vault->store, kept->entry->key, kind, row, on_put, errand);
}

static void put_message(struct kept *kept, enum row_kind kind, uint64_t index,
                        const ProtobufCMessage *message)
{
    struct batch row = {index, 1, message_pack(message)};
    must(row.data.blob);
    kept_put(kept, kind, &row);
    batch_release(&row);
}

void kept_put_failure(struct kept *kept, const Wire__Failure *failure)
{
    put_message(kept, ROW_FAILURE, failure->index, &failure->base);
}

/* The old one goes only after the new one is there. */
void kept_set_spec(struct kept *kept, const Wire__Job *spec)
{
    Wire__Job *copy = must(message_copy(&spec->base));
    message_free(kept->spec);
    kept->spec = copy;
    memcpy(copy->id.data, kept->id, JOB_ID_BYTES);
    copy->take_over = false;
    copy->shared_size =
        kept->shared.size; /* that stays, even if the client's is encoded otherwise */
    put_message(kept, ROW_SPEC, ++kept->spec_version, &copy->base);
    kept_erase(kept, ROW_SPEC, (struct span){0, kept->spec_version});
}

/* ---- Reading ---- */

static void on_got(void *user, const struct batch *rows, size_t count, const inspan_error *error)
{
    struct errand *errand = user;
    struct kept *kept = errand->kept;
    vault_check(kept->vault, error);
    errand->on_rows(errand->user, rows, kept->error.code ? 0 : count);
    kept->reads--;
    kept_changed(kept);
    free(errand);
}

void kept_get(struct kept *kept, enum row_kind kind, struct span span, uint64_t bytes,
              void (*callback)(void *user, const struct batch *rows, size_t count), void *user)
{
    struct errand *errand = must_alloc(1, sizeof *errand);
    *errand = (struct errand){kept, kind, .on_rows = callback, .user = user};
    kept->reads++;
    store_get(kept->vault->store, kept->entry->key, kind, span, bytes, on_got, errand);
}

static void on_spec(void *user, const struct batch *rows, size_t count)
{
    struct kept *kept = user;
    kept->loading--;
    if (count == 0)
        return;
    const struct batch *last = &rows[count - 1];
    kept->spec = wire__job__unpack(NULL, last->data.size, last->data.data);
    kept->spec_version = last->first;
}

/* Copied, so that workers of this host can map it. */
static void on_shared(void *user, const struct batch *rows, size_t count)
{
    struct kept *kept = user;
    kept->loading--;
    if (count == 0)
        return;
    kept->shared = hub_alloc(kept->vault->broker->hub, rows->data.size);
    memcpy(must(kept->shared.data), rows->data.data, rows->data.size);
}

static void check_loaded(struct kept *kept)
{
    const Wire__Record *record = &kept->record;
    const bool complete =
        record->state != WIRE__RECORD__STATE__DONE || kept->answered.total == kept->written;
    if (!kept->spec || !order_spec_valid(kept->spec, &kept->shared) || !complete ||
        kept->written < record->submitted ||
        kept->answered.total != kept->done.total + kept->failed.total ||
        !span_empty(spans_first(&kept->answered, (struct span){kept->written, UINT64_MAX})))
        kept_missing(kept, kept->written);
}

static void on_spans(void *user, const struct span *spans, size_t count, const inspan_error *error)
{
    struct errand *errand = user;
    struct kept *kept = errand->kept;
    vault_check(kept->vault, error);
    if (errand->kind == ROW_PACKAGES && count > 0) {
        kept->written = kept->stored = spans[0].end;
        if (count > 1 || spans[0].first != 0)
            kept_missing(kept, count > 1 ? spans[0].end : 0);
    }
    for (size_t i = 0; i < count && errand->kind != ROW_PACKAGES; i++) {
        spans_add(errand->kind == ROW_RESULTS ? &kept->done : &kept->failed, spans[i]);
        spans_add(&kept->answered, spans[i]);
    }
    if (--kept->loading == 0)
        check_loaded(kept);
    kept_changed(kept);
    free(errand);
}

/* ---- Its life ---- */

static void unload(struct kept *kept)
{
    struct vault *vault = kept->vault;
    kept->entry->kept = NULL;
    if (kept->entry->forgotten)
        vault_forget(vault, kept->entry);
    list_remove(&kept->node);
    list_remove(&kept->update.node);
    spans_clear(&kept->done);
    spans_clear(&kept->failed);
    spans_clear(&kept->answered);
    spans_clear(&kept->todo);
    slice_release(&kept->shared);
    message_free(kept->spec);
    free(kept->waiting_for);
    free(kept->record.held_by);
    free(kept);
    vault_changed(vault);
}

static void on_update(struct chore *chore)
{
    struct kept *kept = CONTAINER_OF(chore, struct kept, update);
    if (kept->loading)
        return;
    runner_update(kept);
    LIST_EACH (struct tenant, tenant, &kept->tenants, node)
        tenant->update(tenant);
    const bool quiet = !kept->order && kept->writes == 0;
    if (quiet && kept->error.code == 0 && kept->vault->broker->phase >= BROKER_DRAINING) {
        inspan_error error;
        error_set(&error, INSPAN_ESTOPPED, "%s; run it again to resume",
                  broker_why_stopped(kept->vault->broker));
        kept_halt(kept, &error);
    }
    if (quiet && kept->reads == 0 && list_empty(&kept->tenants) && list_empty(&kept->parents) &&
        (kept->error.code != 0 || !kept_is_running(kept)))
        unload(kept);
}

static struct kept *kept_alloc(struct vault *vault, struct entry *entry)
{
    struct kept *kept = entry->kept = must_alloc(1, sizeof *kept);
    const Wire__Record *record = entry->record;
    kept->vault = vault;
    kept->entry = entry;
    kept->update.run = on_update;
    memcpy(kept->id, record->id.data, JOB_ID_BYTES);
    error_set(&kept->why, record->code, "%s", record->message);
    kept->record =
        *MESSAGE(Record, record, .id = {JOB_ID_BYTES, kept->id}, .state = record->state,
                 .message = kept->why.message, .submitted = record->submitted,
                 .ended = record->ended, .listed = record->listed, .released = record->released,
                 .parent_edition = record->parent_edition, .held_by = must_strdup(record->held_by));
    list_init(&kept->tenants);
    list_init(&kept->parents);
    list_add(&vault->loaded, &kept->node);
    kept_changed(kept);
    return kept;
}

struct kept *kept_load(struct vault *vault, struct entry *entry)
{
    static const enum row_kind spanned[] = {ROW_PACKAGES, ROW_RESULTS, ROW_FAILURE};
    if (entry->kept)
        return entry->kept;
    struct kept *kept = kept_alloc(vault, entry);
    kept->loading = 2 + COUNT_OF(spanned);
    kept_get(kept, ROW_SPEC, ALL_INDICES, UINT64_MAX, on_spec, kept);
    kept_get(kept, ROW_SHARED, ALL_INDICES, 0, on_shared, kept);
    for (size_t i = 0; i < COUNT_OF(spanned); i++) {
        struct errand *errand = must_alloc(1, sizeof *errand);
        *errand = (struct errand){kept, spanned[i]};
        store_spans(vault->store, entry->key, spanned[i], on_spans, errand);
    }
    return kept;
}

/* The record goes last: the store drops rows that have none. */
struct kept *kept_create(struct vault *vault, const Wire__Job *spec, const struct slice *shared,
                         const struct kept *replaces)
{
    const Wire__Record *record =
        MESSAGE(Record, record, .id = replaces ? replaces->record.id : spec->id, .name = spec->name,
                .state = replaces ? WIRE__RECORD__STATE__DRAFT : WIRE__RECORD__STATE__RUNNING,
                .listed = finder_lists_all(vault->broker) || (spec->detached && !replaces));
    struct kept *kept = kept_alloc(vault, vault_add(vault, record));
    kept->awake = !vault->broker->options.offline;
    kept->shared = slice_ref(shared);
    kept_set_spec(kept, spec);
    if (shared->size)
        kept_put(kept, ROW_SHARED, &(struct batch){0, 1, *shared});
    kept_save(kept);
    return kept;
}
