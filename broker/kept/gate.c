/* The jobs that a kept job comes after. While it runs it is their tenant, and so sees each of their
 * changes. If one of them stops without having succeeded, the job is held: it stops too, and is
 * tried again when that one succeeds or is run again. */
#include "broker/kept/kept.h"

#include "common/error.h"

#include <stdlib.h>

struct parent {
    struct list node;
    struct kept *child;
    char *reference;
    bool each, finding, unwanted;
    struct finder finder;
    struct tenant tenant;
    inspan_error error;
};

static void parent_destroy(struct parent *parent)
{
    parent->unwanted = true;
    if (parent->finding)
        return;
    tenant_leave(&parent->tenant);
    list_remove(&parent->node);
    kept_changed(parent->child);
    free(parent->reference);
    free(parent);
}

static void on_parent_changed(struct tenant *tenant)
{
    struct parent *parent = CONTAINER_OF(tenant, struct parent, tenant);
    kept_changed(parent->child);
    if (tenant->kept->error.code != 0) {
        parent->error = tenant->kept->error;
        tenant_leave(tenant);
    }
}

/* Whether `kept` is `ancestor`, or waits for it. The graph has no cycle yet, but may have many
 * paths. */
static bool descends_from(struct kept *kept, const struct kept *ancestor, uint64_t search)
{
    if (kept == ancestor)
        return true;
    if (!kept || kept->last_search == search)
        return false;
    kept->last_search = search;
    LIST_EACH (struct parent, parent, &kept->parents, node)
        if (descends_from(parent->tenant.kept, ancestor, search))
            return true;
    return false;
}

static void on_found(struct finder *finder, struct kept *kept, const inspan_error *error)
{
    struct parent *parent = CONTAINER_OF(finder, struct parent, finder);
    parent->finding = false;
    kept_changed(parent->child);
    if (parent->unwanted)
        parent_destroy(parent);
    else if (descends_from(kept, parent->child, ++finder->broker->last_handle))
        error_set(&parent->error, INSPAN_EINVAL, "that job is this one, or comes after it");
    else if (kept)
        tenant_enter(&parent->tenant, kept);
    else
        parent->error = *error;
}

static void add_parent(struct kept *kept, const char *reference, bool each)
{
    struct parent *parent = must_alloc(1, sizeof *parent);
    *parent = (struct parent){.child = kept,
                              .reference = must_strdup(reference),
                              .each = each,
                              .finding = true,
                              .finder.on_found = on_found,
                              .tenant.update = on_parent_changed};
    list_add(&kept->parents, &parent->node);
    finder_start(&parent->finder, kept->vault->broker, reference, kept->spec->directory);
}

void gate_open(struct kept *kept)
{
    for (size_t i = 0; i < kept->spec->n_after && !kept->record.released; i++)
        add_parent(kept, kept->spec->after[i], false);
    if (kept->spec->after_each[0])
        add_parent(kept, kept->spec->after_each, true);
}

void gate_close(struct kept *kept)
{
    LIST_EACH (struct parent, parent, &kept->parents, node)
        parent_destroy(parent);
}

bool gate_is_undecided(const struct kept *kept)
{
    LIST_EACH (struct parent, parent, &kept->parents, node)
        if (parent->finding || (parent->tenant.kept && parent->tenant.kept->loading))
            return true;
    return kept->why.code == HELD_CODE && (kept->run == RUN_CLOSING || kept->run == RUN_OVER);
}

static enum gate wait_for(struct kept *kept, const struct kept *parent)
{
    if (!kept->waiting_for && parent)
        kept->waiting_for = must_strdup(kept_label(parent).text);
    return GATE_WAITING;
}

static enum gate held_by(struct kept *kept, const char *reference)
{
    free(kept->record.held_by);
    kept->record.held_by = must_strdup(reference);
    return GATE_HELD;
}

static enum gate hold(struct kept *kept, const struct kept *parent, const char *reference)
{
    const Wire__Record__State state = parent->record.state;
    error_set(&kept->why, HELD_CODE, "it comes after %s, which %s", kept_label(parent).text,
              state == WIRE__RECORD__STATE__FAILED      ? "failed"
              : state == WIRE__RECORD__STATE__CANCELLED ? "was cancelled"
              : state == WIRE__RECORD__STATE__HELD      ? "is held"
              : state == WIRE__RECORD__STATE__DONE      ? "has fewer packages"
                                                        : "has stopped");
    return held_by(kept, reference);
}

/* Packages are matched by index, which means nothing once the other job has been updated. */
static enum gate check_edition(struct kept *kept, const struct kept *parent)
{
    uint64_t edition;
    memcpy(&edition, parent->id, sizeof edition);
    edition = le64toh(edition) + parent->entry->key;
    if (kept->record.parent_edition == 0) {
        kept->record.parent_edition = edition;
        kept_save(kept);
    }
    if (kept->record.parent_edition == edition)
        return GATE_OPEN;
    error_set(&kept->why, HELD_CODE,
              "it takes its inputs from %s, which has other ones by now; submit it again",
              kept_label(parent).text);
    return held_by(kept, "");
}

static enum gate check_parent(struct kept *kept, struct parent *parent, const struct kept **each)
{
    const struct kept *job = parent->tenant.kept;
    if (parent->error.code != 0 && kept->vault->broker->phase < BROKER_DRAINING) {
        error_set(&kept->why, HELD_CODE, "it comes after another job, but %s",
                  parent->error.message);
        return held_by(kept, parent->reference);
    }
    if (!job || job->loading || job->error.code != 0)
        return wait_for(kept, NULL);
    if (parent->each) {
        *each = job;
        return check_edition(kept, job);
    }
    if (!kept_is_settled(job))
        return wait_for(kept, job);
    if (job->record.state != WIRE__RECORD__STATE__DONE)
        return hold(kept, job, parent->reference);
    parent_destroy(parent);
    return GATE_OPEN;
}

enum gate gate_check(struct kept *kept, const struct kept **each)
{
    free(kept->waiting_for);
    kept->waiting_for = NULL;
    *each = NULL;
    enum gate gate = GATE_OPEN;
    LIST_EACH (struct parent, parent, &kept->parents, node) {
        const enum gate own = parent->unwanted ? GATE_OPEN : check_parent(kept, parent, each);
        gate = MAX(gate, own);
    }
    if (gate == GATE_OPEN && kept->spec->n_after > 0 && !kept->record.released) {
        kept->record.released = true;
        kept_save(kept);
    }
    return gate;
}

enum gate gate_check_rest(struct kept *kept, const struct kept *each)
{
    return kept_is_settled(each) ? hold(kept, each, kept->spec->after_each) : wait_for(kept, each);
}
