/* What the broker says of itself, as JSON. Users' text is made printable here, once. */
#include "broker/order.h"

#include "broker/annex.h"
#include "common/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static json_t *text(const char *bytes)
{
    char safe[8 * KIB];
    return json_string(text_printable(safe, sizeof safe, bytes));
}

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)MIN(value, INT64_MAX));
}

static json_t *devices_of(const struct member *member)
{
    const Wire__Heartbeat *telemetry = member->telemetry;
    json_t *devices = json_array();
    for (size_t i = 0; i < member->advert->n_devices; i++) {
        const Wire__Device *device = member->advert->devices[i];
        const uint32_t used =
            telemetry && i < telemetry->n_devices ? telemetry->devices[i]->used_milli : 0;
        json_array_append_new(devices,
                              json_pack("{so so so so sb sf so}", "name", text(device->name), "id",
                                        text(device->id), "bus", text(device->bus), "memory",
                                        number(device->memory), "opencl", device->opencl, "used",
                                        (double)used / MILLI, "fault", text(device->fault)));
    }
    return devices;
}

static json_t *status_of_member(const struct member *member)
{
    const Wire__Advert *advert = member->advert;
    const Wire__Heartbeat *telemetry = member->telemetry;
    const struct worker *worker = member->broker->scheduler->workers[member->id];
    const char *state = member->state != MEMBER_UP ? "lost" : advert->cores ? "up" : "spare";
    return json_pack("{si so so so ss so so so so so sf so sf so so so}", "rank", member->rank,
                     "allocation", text(member->annex ? member->annex->allocation : ""), "pid",
                     number(advert->pid), "host", text(advert->host), "state", state, "cores",
                     number(advert->cores), "gpus", number(worker->total.milli_gpus / MILLI),
                     "memory", number(advert->memory), "cpus", text(advert->cpus), "cores_used",
                     number(worker->used.cores), "load", telemetry ? telemetry->load : 0,
                     "free_memory", number(telemetry ? telemetry->free_memory : 0), "rate",
                     member->rate, "done", number(worker->done), "device_note",
                     text(advert->device_note), "devices", devices_of(member));
}

static const char *state_of(const struct order *order, const struct job *job)
{
    if (job->state == JOB_RUNNING)
        return list_empty(&job->shares) ? "waiting" : "running";
    if (job->state == JOB_CLOSING || order->kept)
        return "stopping";
    if (job->error.code == INSPAN_ECANCELLED)
        return "cancelled";
    if (job->error.code == INSPAN_ESTOPPED)
        return "stopped";
    if (job->error.code != 0 || (order->failed > 0 && job->on_error != ON_ERROR_IGNORE))
        return "failed";
    return "done";
}

static const char *waiting_for(const struct order *order, const struct job *job)
{
    const struct broker *broker = order->broker;
    if (job->state != JOB_RUNNING || job->outstanding > 0)
        return "";
    if (job->pending_count + job->suspect_count == 0)
        return order->waiting_for ? order->waiting_for
                                  : "its client to send packages, or to read results";
    if (job->suspect_count == 0 && job_runnable(job) == 0)
        return "its client to read results";
    if (!list_empty(&job->shares))
        return "its program to start";
    if (quota_room(broker->scheduler, job) == 0)
        return "a resource that other jobs are using";
    const char *reason = "a worker that meets its needs";
    for (uint32_t id = 0; id < broker->member_count; id++) {
        const struct worker *worker = member_worker(broker->members[id]);
        for (const struct variant *variant = job->variants;
             variant < job->variants + job->variant_count && worker && worker->up; variant++) {
            if (worker_capacity(worker, &variant->needs) == 0)
                continue;
            if (worker_has_time(broker->scheduler, worker, job, variant, 1))
                return variant->needs.milli_gpus ? "a GPU that other jobs are using"
                                                 : "cores or memory that other jobs are using";
            reason = "a worker whose allocation has time left for a package";
        }
    }
    return reason;
}

static json_t *variants_of(const struct job *job, uint64_t *lanes)
{
    json_t *variants = json_array();
    for (unsigned v = 0; v < job->variant_count; v++) {
        const struct variant *variant = &job->variants[v];
        *lanes += variant->active;
        json_array_append_new(
            variants,
            json_pack("{so so sf so so sf}", "memory", number(variant->needs.memory), "cores",
                      number(variant->needs.cores), "gpus",
                      (double)variant->needs.milli_gpus / MILLI, "lanes", number(variant->active),
                      "done", number(variant->done), "package_s", variant->package_ns / SECOND_NS));
    }
    return variants;
}

static void add_set_aside(json_t *list, const struct member *member, const char *reason)
{
    json_array_append_new(
        list, json_pack("{so so}", "host", text(member_host(member)), "reason", text(reason)));
}

static json_t *set_aside_of(const struct broker *broker, const struct job *job)
{
    json_t *list = json_array();
    for (const struct cap *cap = job->caps; cap; cap = cap->hh.next)
        add_set_aside(list, broker->members[cap->worker], cap->fault);
    for (const struct trust *trust = job->trusts; trust; trust = trust->hh.next)
        if (trust->standing == STANDING_SET_ASIDE)
            add_set_aside(list, broker->members[trust->worker], trust->reason);
    return list;
}

json_t *status_of_order(const struct order *order)
{
    const Wire__Job *spec = order->spec;
    const struct job *job = order_job(order);
    char id[JOB_ID_TEXT];
    uint64_t lanes = 0;
    json_t *variants = variants_of(job, &lanes);
    const uint64_t room = quota_room(order->broker->scheduler, job);
    return json_pack(
        "{so so so ss so ss sb so si so so so so so so so so so so}", "lanes_allowed",
        room == UINT64_MAX ? json_null() : number(job->held_lanes + room), "per_node",
        number(spec->per_node), "runnable", number(job_runnable(job) + job->suspect_count), "id",
        job_id_text(id, spec->id.data), "name", spec->name[0] ? text(spec->name) : json_null(),
        "state", state_of(order, job), "kept", order->kept, "program", text(spec->path), "priority",
        spec->priority, "submitted", number(order->submitted), "done", number(order->done),
        "failed", number(order->failed), "running", number(job->outstanding), "total",
        number(spec->total), "lanes", number(lanes), "waiting_for", text(waiting_for(order, job)),
        "message", text(job->error.message), "variants", variants, "set_aside",
        set_aside_of(order->broker, job));
}

json_t *status_of_record(const Wire__Record *record)
{
    static const char *const states[] = {"stopped", "done", "failed", "cancelled",
                                         "stopped", "held", "stopped"};
    const bool held = record->state == WIRE__RECORD__STATE__HELD;
    char id[JOB_ID_TEXT];
    return json_pack(
        "{ss so ss sb so so so so so si si so so}", "id", job_id_text(id, record->id.data), "name",
        record->name[0] ? text(record->name) : json_null(), "state",
        states[MIN((size_t)record->state, COUNT_OF(states) - 1)], "kept", true, "program",
        text(record->program), "submitted", number(record->submitted), "done", number(record->done),
        "failed", number(record->failed), "total", number(record->ended ? record->submitted : 0),
        "running", 0, "lanes", 0, "waiting_for", text(held ? record->message : ""), "message",
        text(held ? "" : record->message));
}

static bool has_id(const json_t *job, const char *start)
{
    return strncmp(json_string_value(json_object_get(job, "id")), start, strlen(start)) == 0;
}

json_t *status_recall(const struct broker *broker, const char *id_start)
{
    for (size_t i = json_array_size(broker->history); i-- > 0;)
        if (has_id(json_array_get(broker->history, i), id_start))
            return json_array_get(broker->history, i);
    return NULL;
}

void status_forget(struct broker *broker, const uint8_t *job_id)
{
    char id[JOB_ID_TEXT];
    job_id_text(id, job_id);
    for (size_t i = json_array_size(broker->history); i-- > 0;)
        if (has_id(json_array_get(broker->history, i), id))
            json_array_remove(broker->history, i);
}

void status_remember(struct broker *broker, json_t *job)
{
    json_t *known = status_recall(broker, json_string_value(json_object_get(job, "id")));
    if (known) {
        json_object_update(known, job);
        json_decref(job);
        return;
    }
    if (json_array_size(broker->history) == STATUS_HISTORY_JOBS)
        json_array_remove(broker->history, 0);
    json_array_append_new(broker->history, job);
}

static void increase(json_t *object, const char *key)
{
    json_object_set_new(object, key,
                        json_integer(json_integer_value(json_object_get(object, key)) + 1));
}

static void count_devices(json_t *counts, const Wire__Advert *advert)
{
    for (size_t i = 0; i < advert->n_devices; i++) {
        char name[KIB];
        text_printable(name, sizeof name, advert->devices[i]->name);
        increase(counts, name[0] ? name : "GPU");
    }
}

static json_t *totals_of(const struct broker *broker)
{
    uint64_t workers = 0, lost = 0, nodes = 0, cores = 0, cores_used = 0, gpus = 0;
    json_t *devices = json_object();
    bool *seen = must_alloc(broker->node_count, sizeof *seen);
    for (uint32_t id = 0; id < broker->member_count; id++) {
        const struct member *member = broker->members[id];
        lost += member->state == MEMBER_LOST;
        if (member->state != MEMBER_UP)
            continue;
        const struct worker *worker = member_worker(member);
        workers++;
        nodes += !seen[member->node];
        seen[member->node] = true;
        cores += worker->total.cores;
        cores_used += worker->used.cores;
        gpus += worker->total.milli_gpus / MILLI;
        count_devices(devices, member->advert);
    }
    free(seen);
    return json_pack("{so so so so so so so}", "workers", number(workers), "lost", number(lost),
                     "nodes", number(nodes), "cores", number(cores), "cores_used",
                     number(cores_used), "gpus", number(gpus), "devices", devices);
}

static json_t *seconds_left(uint64_t ends_ns)
{
    return ends_ns ? number((ends_ns - MIN(ends_ns, clock_now_ns())) / SECOND_NS) : json_null();
}

/* Neighbouring workers with the same cores and GPUs are of a kind, which has the first's memory. */
static void add_to_kinds(json_t *kinds, const struct worker *worker, const struct worker *previous)
{
    const struct resources *has = &worker->total;
    if (!previous || has->cores != previous->total.cores ||
        has->milli_gpus != previous->total.milli_gpus)
        json_array_append_new(kinds, json_pack("{so so so}", "cores", number(has->cores), "gpus",
                                               number(has->milli_gpus / MILLI), "memory",
                                               number(has->memory)));
    increase(json_array_get(kinds, json_array_size(kinds) - 1), "workers");
}

static json_t *status_of_annex(const struct annex *annex)
{
    json_t *kinds = json_array();
    const struct worker *previous = NULL;
    uint64_t awaited = 0, done = 0, running = 0;
    for (uint32_t i = 0; i < annex->count; i++) {
        awaited += annex->members[i]->state == MEMBER_GREETED;
        if (annex->members[i]->state != MEMBER_UP)
            continue;
        const struct worker *worker = member_worker(annex->members[i]);
        done += worker->done;
        running += worker->outstanding;
        add_to_kinds(kinds, worker, previous);
        previous = worker;
    }
    return json_pack("{so so so so so so so}", "allocation", text(annex->allocation), "workers",
                     number(annex->count), "awaited", number(awaited), "done", number(done),
                     "running", number(running), "left_s",
                     seconds_left(annex->count ? annex->members[0]->ends_ns : 0), "kinds", kinds);
}

static json_t *islands_of(const struct broker *broker)
{
    json_t *islands = json_array();
    LIST_EACH (struct annex, annex, &broker->annexes, node)
        json_array_append_new(islands, status_of_annex(annex));
    return islands;
}

json_t *status_of_cluster(struct broker *broker, bool each_worker)
{
    json_t *workers = json_array(), *jobs = json_copy(broker->history);
    for (uint32_t id = 0; id < broker->member_count && each_worker; id++)
        if (broker->members[id]->advert && broker->members[id]->state != MEMBER_GONE)
            json_array_append_new(workers, status_of_member(broker->members[id]));
    for (const struct order *order = broker->orders; order; order = order->hh.next)
        json_array_append_new(jobs, status_of_order(order));
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    return json_pack("{s{si so ss so sf so sb so} so so so so}", "broker", "pid", getpid(), "host",
                     text(host), "version", INSPAN_VERSION, "dir", text(broker->options.directory),
                     "uptime_s", (double)(clock_now_ns() - broker->started_ns) / SECOND_NS,
                     "clients", number(broker->attached_count), "draining",
                     broker->phase >= BROKER_DRAINING, "left_s",
                     seconds_left(broker->options.ends_ns), "totals", totals_of(broker), "islands",
                     islands_of(broker), "workers", workers, "jobs", jobs);
}

static json_t *groups_of(const Wire__Advert *advert)
{
    json_t *groups = json_array();
    for (size_t i = 0; i < advert->n_groups; i++) {
        const Wire__Group *group = advert->groups[i];
        if (group->level < LEVEL_COUNT)
            json_array_append_new(
                groups, json_pack("{ss so so so}", "level", level_name((enum level)group->level),
                                  "object", text(group->object), "cores", number(group->cores),
                                  "cpus", text(group->cpus)));
    }
    return groups;
}

json_t *status_of_topology(const struct broker *broker)
{
    json_t *workers = json_array();
    for (uint32_t id = 0; id < broker->member_count; id++) {
        const struct member *member = broker->members[id];
        if (member->state == MEMBER_UP)
            json_array_append_new(workers, json_pack("{si so so}", "rank", member->rank, "host",
                                                     text(member->advert->host), "groups",
                                                     groups_of(member->advert)));
    }
    return json_pack("{so}", "workers", workers);
}
