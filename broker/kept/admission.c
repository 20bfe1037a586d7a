/* Lets a writer in: to a new job, to one that it resumes, or to the draft of a replacement. */
#include "broker/kept/sitting.h"

#include "common/error.h"

/* Wide enough to cover a commit. */
#define WINDOW_PACKAGES (2 * MIB)
#define WINDOW_BYTES (16 * MIB)

static void create(struct sitting *sitting, struct vault *vault, const struct kept *replaces)
{
    struct kept *kept = kept_create(vault, sitting->spec, &sitting->shared, replaces);
    kept->writer = sitting;
    sitting->seated = true;
    tenant_enter(&sitting->tenant, kept);
}

static bool has_work_left(const struct kept *kept, bool rerun_failures)
{
    return !kept->record.ended || kept->answered.total < kept->written ||
           (rerun_failures && kept->failed.total > 0) || kept->why.code != 0 ||
           (kept->record.state != WIRE__RECORD__STATE__DONE &&
            kept->record.state != WIRE__RECORD__STATE__FAILED);
}

static int check_free(const struct sitting *sitting, const struct kept *kept, inspan_error *error)
{
    if (sitting->broker->options.offline)
        return error_set(error, INSPAN_ENOCLUSTER, "no cluster is up");
    const bool same_client = kept->writer && memcmp(kept->writer->spec->id.data,
                                                    sitting->spec->id.data, JOB_ID_BYTES) == 0;
    if ((kept->writer && !kept->writer->over && !same_client) || vault_has_draft(kept->vault))
        return error_set(error, INSPAN_EBUSY, "another client is sending %s",
                         kept_label(kept).text);
    return sameness_check(kept, sitting->spec, &sitting->shared, error);
}

void admission_resume(struct sitting *sitting)
{
    struct kept *kept = sitting->tenant.kept;
    inspan_error error;
    if (check_free(sitting, kept, &error) != 0) {
        sitting_end(sitting, &error);
        return;
    }
    if (kept->writer)
        sitting_end(kept->writer, &(inspan_error){INSPAN_ECANCELLED, "the client came back"});
    kept->writer = sitting;
    sitting->on_probation = true;
    sitting->heard_ns = clock_now_ns();
    if (sitting->spec->reopened)
        admission_confirm(sitting);
}

/* A client that has only lost its link finds the job as it left it. */
void admission_confirm(struct sitting *sitting)
{
    if (!sitting->on_probation)
        return;
    sitting->on_probation = false;
    struct kept *kept = sitting->tenant.kept;
    const bool fresh = !sitting->spec->reopened;
    kept->record.listed |= sitting->spec->detached || finder_lists_all(sitting->broker);
    if (fresh ? !has_work_left(kept, true)
              : kept->record.state != WIRE__RECORD__STATE__STOPPED &&
                    kept->record.state != WIRE__RECORD__STATE__RUNNING)
        return;
    const bool restart = fresh && !sameness_of_terms(kept->spec, sitting->spec);
    sitting->started_run = fresh && !kept_is_running(kept);
    if (fresh) {
        kept_set_spec(kept, sitting->spec);
        kept->record.parent_edition = 0;
    }
    if (!kept->awake && kept->record.state == WIRE__RECORD__STATE__RUNNING)
        finder_point_to(kept);
    runner_activate(kept, fresh, restart);
    finder_wake_held(kept);
}

/* Calls for a draft once the old job is loaded, and afterwards only watches for its errors. */
static void on_replaced_changed(struct tenant *tenant)
{
    struct sitting *sitting = CONTAINER_OF(tenant, struct sitting, replaced);
    struct kept *old = tenant->kept;
    inspan_error error = old->error;
    if (error.code == 0 && !sitting->tenant.kept && !sitting->over) {
        if (kept_is_running(old) || old->writer)
            error_set(&error, INSPAN_EBUSY, "%s is running: wait for it, or cancel it",
                      kept_label(old).text);
        else if (check_free(sitting, old, &error) == 0)
            create(sitting, old->vault, old);
    }
    if (error.code != 0)
        sitting_end(sitting, &error);
    if (sitting->over && !sitting->tenant.kept)
        vault_leave(old->vault, &sitting->leaver);
    if (sitting->over)
        tenant_leave(tenant);
}

static struct entry *entry_for(const struct sitting *sitting, const struct vault *vault)
{
    if (!vault->own)
        return vault_current(vault);
    if (sitting->spec->reopened)
        LIST_EACH (struct entry, entry, &vault->entries, node)
            if (memcmp(entry->record->id.data, sitting->spec->id.data, JOB_ID_BYTES) == 0)
                return entry;
    return NULL;
}

void admission_enter(struct sitting *sitting, struct vault *vault)
{
    struct entry *entry = entry_for(sitting, vault);
    const bool replaces = sitting->spec->access == WIRE__ACCESS__ACCESS_REPLACE;
    writer_widen(sitting, WINDOW_PACKAGES, WINDOW_BYTES);
    if (replaces && (sitting->spec->reopened || !sitting->spec->detached || vault->own)) {
        sitting_end(sitting,
                    &(inspan_error){INSPAN_ESTOPPED, "the update was cut short; run it again"});
    } else if (!entry) {
        create(sitting, vault, NULL);
    } else if (replaces) {
        sitting->replaced.update = on_replaced_changed;
        tenant_enter(&sitting->replaced, kept_load(vault, entry));
    } else {
        tenant_enter(&sitting->tenant, kept_load(vault, entry));
    }
}
