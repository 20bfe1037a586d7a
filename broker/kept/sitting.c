#include "broker/kept/sitting.h"

#include <stdlib.h>

static struct sitting *sitting_of(struct seat *seat)
{
    return CONTAINER_OF(seat, struct sitting, seat);
}

static void changed(const struct sitting *sitting)
{
    if (sitting->tenant.kept)
        kept_changed(sitting->tenant.kept);
}

void sitting_end(struct sitting *sitting, const inspan_error *error)
{
    if (!sitting->over && error)
        sitting->error = *error;
    sitting->over = true;
    changed(sitting);
}

void sitting_get(struct sitting *sitting, struct kept *kept, enum row_kind kind, struct span span,
                 uint64_t bytes, void (*callback)(void *, const struct batch *, size_t), void *user)
{
    sitting->reads++;
    kept_get(kept, kind, span, bytes, callback, user);
}

bool sitting_got(struct sitting *sitting)
{
    sitting->reads--;
    changed(sitting);
    return !sitting->over && sitting->tenant.kept->error.code == 0;
}

size_t sitting_print(struct sitting *sitting, Wire__Printed *printed)
{
    const size_t bytes = seat_send_printed(&sitting->seat, printed);
    sitting->unread_print_bytes += bytes;
    return bytes;
}

static void on_print_taken(struct seat *seat, uint64_t bytes)
{
    struct sitting *sitting = sitting_of(seat);
    bytes = MIN(bytes, sitting->unread_print_bytes);
    sitting->unread_print_bytes -= bytes;
    if (sitting->tenant.kept && sitting->tenant.kept->order)
        order_print_taken(sitting->tenant.kept->order, bytes);
}

static void destroy(struct sitting *sitting)
{
    seat_finish(&sitting->seat, &sitting->error);
    writer_leave(sitting);
    spans_clear(&sitting->wanted);
    slice_release(&sitting->shared);
    message_free(sitting->spec);
    free(sitting);
}

static void on_vault_left(struct leaver *leaver)
{
    destroy(CONTAINER_OF(leaver, struct sitting, leaver));
}

static void on_update(struct tenant *tenant)
{
    struct sitting *sitting = CONTAINER_OF(tenant, struct sitting, tenant);
    struct kept *kept = tenant->kept;
    if (kept->error.code != 0)
        sitting_end(sitting, &kept->error);
    if (!sitting->over)
        (job_is_read(sitting->spec) ? reader_update : writer_update)(sitting);
    if (!sitting->over)
        courier_update(sitting);
    if (!sitting->over || sitting->reads > 0)
        return;
    on_print_taken(&sitting->seat, UINT64_MAX);
    writer_leave(sitting);
    vault_leave(tenant->kept->vault, &sitting->leaver);
    tenant_leave(tenant);
}

static bool on_packages(struct seat *seat, const struct batch *packages, uint64_t carried)
{
    struct sitting *sitting = sitting_of(seat);
    changed(sitting);
    return !job_is_read(sitting->spec) &&
           (sitting->over || writer_take(sitting, packages, carried));
}

static void on_end(struct seat *seat, uint64_t count)
{
    sitting_of(seat)->end_count = count;
    changed(sitting_of(seat));
}

static void on_consumed(struct seat *seat, uint64_t bytes, uint64_t floor)
{
    struct sitting *sitting = sitting_of(seat);
    sitting->unread_bytes -= MIN(sitting->unread_bytes, bytes);
    sitting->floor = floor;
    changed(sitting);
}

static void on_cancel(struct seat *seat)
{
    sitting_of(seat)->cancelled = true;
    changed(sitting_of(seat));
}

/* A cancellation that came first still counts. */
static void on_left(struct seat *seat)
{
    struct sitting *sitting = sitting_of(seat);
    if (!sitting->cancelled)
        sitting_end(sitting, NULL);
}

static void on_found(struct finder *finder, struct kept *kept, const inspan_error *error)
{
    struct sitting *sitting = CONTAINER_OF(finder, struct sitting, finder);
    if (kept) {
        tenant_enter(&sitting->tenant, kept);
    } else {
        sitting_end(sitting, error);
        destroy(sitting);
    }
}

static void on_vault(struct caller *caller, struct vault *vault, const inspan_error *error)
{
    struct sitting *sitting = CONTAINER_OF(caller, struct sitting, finder.caller);
    if (!vault)
        sitting_end(sitting, error);
    if (!sitting->over)
        admission_enter(sitting, vault);
    if (sitting->tenant.kept || sitting->replaced.kept)
        return;
    if (vault)
        vault_leave(vault, &sitting->leaver);
    else
        destroy(sitting);
}

void keeper_open(struct connection *connection, const Wire__Job *spec, const struct slice *shared)
{
    static const struct seat_handler handler = {on_packages,    on_end,    on_consumed,
                                                on_print_taken, on_cancel, on_left};
    struct sitting *sitting = must_alloc(1, sizeof *sitting);
    seat_init(&sitting->seat, connection, spec->handle, &handler);
    sitting->broker = connection->broker;
    sitting->spec = must(message_copy(&spec->base));
    sitting->shared = slice_ref(shared);
    sitting->tenant = (struct tenant){.update = on_update, .on_outcome = courier_on_outcome};
    sitting->leaver.on_left = on_vault_left;
    sitting->floor = sitting->cursor = spec->start;
    list_init(&sitting->arrivals);
    if (job_is_read(spec)) {
        sitting->finder.on_found = on_found;
        finder_start(&sitting->finder, sitting->broker, spec->reference, spec->directory);
        return;
    }
    sitting->finder.caller =
        (struct caller){.create = true, .take_over = spec->take_over, .on_vault = on_vault};
    char *path = spec->name[0] ? store_path(spec->directory, spec->name) : NULL;
    vault_call(sitting->broker, path, &sitting->finder.caller);
    free(path);
}
