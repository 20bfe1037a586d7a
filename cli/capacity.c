#include "cli/capacity.h"

#include "cli/fields.h"
#include "cli/units.h"
#include "common/alloc.h"

#include <stdio.h>

struct totals {
    json_t *hosts, *devices; /* counts by name */
    long long cores, lost;
};

static void count(json_t *counts, const char *name)
{
    json_object_set_new(counts, name, json_integer(field_count(counts, name) + 1));
}

static void add_worker(struct totals *totals, const json_t *worker)
{
    if (field_is(worker, "state", "lost")) {
        totals->lost++;
        return;
    }
    count(totals->hosts, field_text(worker, "host"));
    totals->cores += field_count(worker, "cores");
    size_t i;
    const json_t *device;
    json_array_foreach (json_object_get(worker, "devices"), i, device)
        count(totals->devices, *field_text(device, "name") ? field_text(device, "name") : "GPU");
}

static void print_totals(FILE *out, const struct totals *totals)
{
    const long long nodes = (long long)json_object_size(totals->hosts);
    if (nodes)
        fprintf(out, "%s, %s", units_count(nodes, "node").text,
                units_count(totals->cores, "core").text);
    else
        fputs("no workers", out);
    const char *name;
    const json_t *number;
    json_object_foreach (totals->devices, name, number)
        fprintf(out, ", %lld × %s", json_integer_value(number), name);
    if (totals->lost)
        fprintf(out, "; %s lost", units_count(totals->lost, "worker").text);
}

struct capacity capacity_describe(const json_t *status)
{
    struct totals totals = {.hosts = must(json_object()), .devices = must(json_object())};
    size_t i;
    const json_t *worker;
    json_array_foreach (json_object_get(status, "workers"), i, worker)
        add_worker(&totals, worker);
    struct capacity capacity = {""};
    FILE *out = must(fmemopen(capacity.text, sizeof capacity.text - 1, "w"));
    print_totals(out, &totals);
    fclose(out);
    json_decref(totals.hosts);
    json_decref(totals.devices);
    return capacity;
}
