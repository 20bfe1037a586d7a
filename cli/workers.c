/* inspan workers: what each worker has, and how busy it is. */
#include "cli/capacity.h"
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/look.h"
#include "cli/output.h"
#include "cli/units.h"
#include "common/alloc.h"

#include <stdio.h>

/* Zero stands for unknown. */
static void add_size(struct table *table, double bytes)
{
    table_cell(table, "%s", bytes > 0 ? units_size(bytes).text : "-");
}

static void add_worker(struct table *table, const json_t *worker)
{
    table_cell(table, "%lld", field_count(worker, "rank"));
    table_cell(table, "%s", field_text(worker, "host"));
    table_cell(table, "%s", field_text(worker, "state"));
    table_cell(table, "%lld/%lld", field_count(worker, "cores_used"), field_count(worker, "cores"));
    table_cell(table, "%s", field_text(worker, "cpus"));
    table_cell(table, "%lld", field_count(worker, "gpus"));
    add_size(table, field_real(worker, "memory"));
    add_size(table, field_real(worker, "free_memory"));
    table_cell(table, "%.2f", field_real(worker, "load"));
    table_cell(table, "%s", units_rate(field_real(worker, "rate")).text);
    table_cell(table, "%lld", field_count(worker, "done"));
}

static void add_devices(struct table *table, const json_t *worker)
{
    size_t i;
    const json_t *device;
    json_array_foreach (json_object_get(worker, "devices"), i, device) {
        table_cell(table, "%lld", field_count(worker, "rank"));
        table_cell(table, "%s", field_text(device, "name"));
        table_cell(table, "%s", field_text(device, "id"));
        table_cell(table, "%s", field_text(device, "bus"));
        add_size(table, field_real(device, "memory"));
        table_cell(table, "%s", field_flag(device, "opencl") ? "yes" : "no");
        table_cell(table, "%.0f%%", 100 * field_real(device, "used"));
        table_cell(table, "%s", field_text(device, "fault"));
    }
}

/* A thousand alike nodes have the same note, so each is printed once. */
static void print_notes(const json_t *workers)
{
    json_t *notes = must(json_object());
    size_t i;
    json_t *worker;
    json_array_foreach (workers, i, worker) {
        const char *note = field_text(worker, "device_note");
        if (*note && !json_object_get(notes, note))
            json_object_set_new(notes, note, json_array());
        json_array_append(json_object_get(notes, note), worker);
    }
    if (json_object_size(notes))
        putchar('\n');
    const char *note;
    const json_t *alike;
    json_object_foreach (notes, note, alike) {
        const char *host = field_text(json_array_get(alike, 0), "host");
        const long long others = (long long)json_array_size(alike) - 1;
        if (others)
            output_line("%s and %s: %s", host, units_count(others, "other worker").text, note);
        else
            output_line("%s: %s", host, note);
    }
    json_decref(notes);
}

static void print_workers(const json_t *status)
{
    const json_t *workers = json_object_get(status, "workers");
    struct table *table =
        table_create(">RANK HOST STATE >CORES CPUS >GPUS >MEMORY >FREE >LOAD >RATE >DONE");
    struct table *devices = table_create(">RANK DEVICE ID BUS >MEMORY OPENCL >USED FAULT");
    size_t i;
    const json_t *worker;
    json_array_foreach (workers, i, worker) {
        add_worker(table, worker);
        add_devices(devices, worker);
    }
    output_line("%s", capacity_describe(status).text);
    table_finish(table, true);
    table_finish(devices, true);
    print_notes(workers);
}

static json_t *select_workers(json_t *status)
{
    return json_pack("{ss sO?}", "summary", capacity_describe(status).text, "workers",
                     json_object_get(status, "workers"));
}

int workers_main(int argc, const char **argv)
{
    const struct view view = {
        .synopsis = "workers [OPTION...]",
        .description =
            "Shows each worker's cores (in use/all), memory, devices, load and packages\n"
            "a second, and why a node has no devices.\n\n"
            "Example:\n"
            "  inspan workers --json | jq '.workers[] | select(.state == \"lost\")'\n",
        .select = select_workers,
        .print = print_workers,
    };
    return look_at_status(&view, argc, argv);
}
