#include "cli/capacity.h"

#include "cli/fields.h"
#include "cli/units.h"
#include "common/alloc.h"

#include <stdio.h>

static void print_totals(FILE *out, const json_t *totals)
{
    if (field_count(totals, "nodes"))
        fprintf(out, "%s, %s", units_count(field_count(totals, "nodes"), "node").text,
                units_count(field_count(totals, "cores"), "core").text);
    else
        fputs("no workers", out);
    const char *name;
    const json_t *number;
    json_object_foreach (json_object_get(totals, "devices"), name, number)
        fprintf(out, ", %lld × %s", json_integer_value(number), name);
    if (field_count(totals, "lost"))
        fprintf(out, "; %s lost", units_count(field_count(totals, "lost"), "worker").text);
}

struct capacity capacity_describe(const json_t *status)
{
    struct capacity capacity = {""};
    FILE *out = must(fmemopen(capacity.text, sizeof capacity.text - 1, "w"));
    print_totals(out, json_object_get(status, "totals"));
    fclose(out);
    return capacity;
}
