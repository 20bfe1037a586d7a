/* Queries about one job. Each has a seat, so that it learns if its client goes while it waits. */
#include "broker/kept/kept.h"

#include "common/error.h"
#include "transport/digest.h"

#include <stdlib.h>

#define OUTPUT_BYTES MIB

struct request {
    struct seat seat;
    struct broker *broker;
    Wire__Query *query;
    void (*step)(struct request *request); /* what it does when its job has changed */
    struct finder finder;
    struct tenant tenant;
    struct leaver leaver;

    /* The answer. */
    inspan_error error;
    struct batch attachments;
    Wire__Job *spec;
    char *reference;
};

static void send_answer(struct request *request)
{
    if (request->seat.connection)
        link_send_batch(
            request->seat.connection->link,
            FRAME(ANSWER, answer,
                  MESSAGE(Answer, answer, .id = request->seat.handle, .code = request->error.code,
                          .message = request->error.message, .reference = request->reference,
                          .job = request->spec)),
            &request->attachments);
    batch_release(&request->attachments);
}

static void destroy(struct request *request)
{
    seat_vacate(&request->seat);
    tenant_leave(&request->tenant);
    batch_release(&request->attachments);
    message_free(request->query);
    message_free(request->spec);
    free(request->reference);
    free(request);
}

static void answer_now(struct request *request)
{
    send_answer(request);
    destroy(request);
}

static void on_vault_left(struct leaver *leaver)
{
    answer_now(CONTAINER_OF(leaver, struct request, leaver));
}

/* What the user does next may need the store, in another cluster. */
static void answer_on_leaving(struct request *request)
{
    vault_leave(request->tenant.kept->vault, &request->leaver);
    tenant_leave(&request->tenant);
}

static void describe(struct request *request)
{
    const struct kept *kept = request->tenant.kept;
    Wire__Record record = *kept->entry->record;
    record.submitted = kept->written;
    record.done = kept->done.total;
    record.failed = kept->failed.total;
    json_t *status = kept->order ? status_of_order(kept->order) : status_of_record(&record);
    if (!kept->order && kept_is_running(kept))
        json_object_set_new(status, "state", json_string("running"));
    request->attachments.data = answer_text(status);
    if (kept->spec->commands)
        request->attachments.offsets = slice_ref(&kept->shared);
    request->spec = must(message_copy(&kept->spec->base));
    request->reference = finder_reference(kept);
}

static void step_job(struct request *request)
{
    describe(request);
    answer_on_leaving(request);
}

static void step_settled(struct request *request)
{
    if (kept_is_settled(request->tenant.kept) && request->tenant.kept->run == RUN_NEXT)
        step_job(request);
}

static void step_holding(struct request *request)
{
}

static void step_hold(struct request *request)
{
    describe(request);
    send_answer(request);
    request->step = step_holding;
}

static void step_release(struct request *request)
{
    LIST_EACH (struct tenant, tenant, &request->tenant.kept->tenants, node) {
        struct request *other = CONTAINER_OF(tenant, struct request, tenant);
        if (tenant->update == request->tenant.update && other->step == step_holding &&
            other->seat.connection == request->seat.connection)
            seat_vacate(&other->seat);
    }
    answer_on_leaving(request);
}

static void step_cancel(struct request *request)
{
    runner_stop(request->tenant.kept, INSPAN_ECANCELLED, "the job was cancelled");
    request->step = step_settled;
    step_settled(request);
}

static bool refuse_if_running(struct request *request)
{
    const struct kept *kept = request->tenant.kept;
    if (!kept_is_running(kept) && !vault_has_draft(kept->vault))
        return false;
    error_set(&request->error, INSPAN_EBUSY, "%s is running: wait for it, or cancel it",
              kept_label(kept).text);
    answer_now(request);
    return true;
}

static void step_forgetting(struct request *request)
{
    if (request->tenant.kept->writes == 0 && request->tenant.kept->reads == 0)
        answer_on_leaving(request);
}

static void step_forget(struct request *request)
{
    struct kept *kept = request->tenant.kept;
    if (refuse_if_running(request))
        return;
    describe(request);
    status_forget(request->broker, kept->id);
    kept_forget(kept);
    if (!kept->vault->own)
        finder_point_to(kept);
    request->step = step_forgetting;
}

static void apply_changes(Wire__Job *spec, const Wire__Job *changes)
{
    if (changes->n_variants) {
        spec->variants = changes->variants;
        spec->n_variants = changes->n_variants;
    }
    if (changes->n_environment) {
        spec->environment = changes->environment;
        spec->n_environment = changes->n_environment;
    }
    spec->retries = changes->retries ? changes->retries : spec->retries;
    spec->timeout_ms = changes->timeout_ms ? changes->timeout_ms : spec->timeout_ms;
    spec->limit = changes->limit ? changes->limit : spec->limit;
    spec->priority = changes->priority ? changes->priority : spec->priority;
}

static int renew_spec(struct kept *kept, const Wire__Job *changes, inspan_error *error)
{
    Wire__Job spec = *kept->spec;
    spec.libraries = 0; /* they may have been mended too, and only the program can tell */
    if (changes)
        apply_changes(&spec, changes);
    if (!order_spec_valid(&spec, &kept->shared))
        return error_set(error, INSPAN_EINVAL, "these needs make no sense");
    uint8_t digest[DIGEST_BYTES];
    char *path = spec.path[0] == '/' ? must_strdup(spec.path)
                                     : must_format("%s/%s", spec.directory, spec.path);
    const int code = spec.program_digest.len ? digest_file(path, digest, error) : 0;
    free(path);
    if (code != 0)
        return code;
    if (spec.program_digest.len)
        spec.program_digest = (ProtobufCBinaryData){sizeof digest, digest};
    kept_set_spec(kept, &spec);
    return 0;
}

static void on_barrier(void *user, const struct batch *rows, size_t count)
{
    ((struct request *)user)->step = step_job;
}

static void step_reading(struct request *request)
{
}

/* The answer waits until the failures are gone from the store, and it can say if the job is held.
 */
static void step_retrying(struct request *request)
{
    if (request->tenant.kept->rerun_failures || gate_is_undecided(request->tenant.kept))
        return;
    request->step = step_reading;
    kept_get(request->tenant.kept, ROW_SPEC, (struct span){0}, 0, on_barrier, request);
}

static void step_retry(struct request *request)
{
    struct kept *kept = request->tenant.kept;
    if (refuse_if_running(request))
        return;
    if (request->broker->options.offline)
        error_set(&request->error, INSPAN_ENOCLUSTER, "no cluster is up");
    if (request->error.code != 0 ||
        renew_spec(kept, request->query->changes, &request->error) != 0) {
        answer_on_leaving(request);
        return;
    }
    runner_activate(kept, true, false);
    finder_wake_held(kept);
    request->step = step_retrying;
}

static void on_chunks(void *user, const struct batch *rows, size_t count)
{
    struct request *request = user;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += sizeof(uint32_t) + rows[i].data.size;
    request->attachments.data = hub_alloc(request->broker->hub, size);
    uint8_t *out = must(request->attachments.data.data);
    for (size_t i = 0; i < count; i++) {
        const uint32_t length = htole32((uint32_t)rows[i].data.size);
        out = mempcpy(out, &length, sizeof length);
        if (length)
            out = mempcpy(out, rows[i].data.data, rows[i].data.size);
    }
    request->step = answer_now;
}

static void step_output(struct request *request)
{
    const Wire__Query *query = request->query;
    const uint64_t index = MIN(query->index, LIMIT_COMMANDS);
    request->step = step_reading;
    kept_get(request->tenant.kept, ROW_OUTPUT,
             (struct span){chunk_index(index, query->chunk), chunk_index(index + 1, 0)},
             OUTPUT_BYTES, on_chunks, request);
}

static void on_update(struct tenant *tenant)
{
    struct request *request = CONTAINER_OF(tenant, struct request, tenant);
    const bool failed = tenant->kept->error.code != 0 && request->step != step_forgetting;
    if (request->step == step_reading)
        return;
    if (request->step == step_holding && (failed || !request->seat.connection)) {
        destroy(request);
    } else if (failed || (request->step == step_settled && !request->seat.connection)) {
        request->error = tenant->kept->error;
        answer_on_leaving(request);
    } else {
        request->step(request);
    }
}

static void on_left(struct seat *seat)
{
    struct request *request = CONTAINER_OF(seat, struct request, seat);
    if (request->tenant.kept)
        kept_changed(request->tenant.kept);
}

static struct order *attached_order(const struct broker *broker, const char *id_start)
{
    char id[JOB_ID_TEXT];
    for (struct order *order = broker->orders; order; order = order->hh.next)
        if (!order->kept &&
            strncmp(job_id_text(id, order->spec->id.data), id_start, strlen(id_start)) == 0)
            return order;
    return NULL;
}

/* An attached job can only be looked at and cancelled. */
static void try_attached(struct request *request)
{
    const char *reference = request->query->reference;
    const bool last = strcmp(reference, "last") == 0;
    struct order *order = attached_order(request->broker, last ? "" : reference);
    json_t *past = status_recall(request->broker, last ? "" : reference);
    if (strlen(reference) < SHORTEST_ID ||
        (!order && (!past || json_is_true(json_object_get(past, "kept")))))
        return;
    if (request->step != step_job && request->step != step_settled &&
        request->step != step_cancel) {
        error_set(&request->error, INSPAN_EINVAL,
                  "job %s is attached: only the command that started it has its results",
                  reference);
        return;
    }
    if (order && request->step == step_cancel)
        order_abort(order, INSPAN_ECANCELLED, "the job was cancelled");
    json_t *status = order ? status_of_order(order) : json_incref(past);
    request->error = (inspan_error){0};
    request->reference = must_strdup(json_string_value(json_object_get(status, "id")));
    request->attachments.data = answer_text(status);
}

static void on_found(struct finder *finder, struct kept *kept, const inspan_error *error)
{
    struct request *request = CONTAINER_OF(finder, struct request, finder);
    if (kept) {
        tenant_enter(&request->tenant, kept);
        return;
    }
    request->error = *error;
    if (error->code == INSPAN_ENOTFOUND)
        try_attached(request);
    answer_now(request);
}

bool keeper_query(struct connection *connection, const Wire__Query *query)
{
    static const struct seat_handler handler = {.on_left = on_left};
    static const struct {
        const char *name;
        void (*step)(struct request *request);
    } kinds[] = {
        {"job", step_job},         {"settled", step_settled}, {"hold", step_hold},
        {"release", step_release}, {"cancel", step_cancel},   {"forget", step_forget},
        {"retry", step_retry},     {"output", step_output},
    };
    size_t kind = 0;
    while (kind < COUNT_OF(kinds) && strcmp(kinds[kind].name, query->request) != 0)
        kind++;
    if (kind == COUNT_OF(kinds))
        return false;
    struct request *request = must_alloc(1, sizeof *request);
    seat_init(&request->seat, connection, query->id, &handler);
    request->broker = connection->broker;
    request->query = must(message_copy(&query->base));
    request->step = kinds[kind].step;
    request->finder.on_found = on_found;
    request->tenant.update = on_update;
    request->leaver.on_left = on_vault_left;
    finder_start(&request->finder, request->broker, query->reference, query->directory);
    return true;
}
