/* inspan topo: locality groups. Each worker reports its own part of an object, such as a cache;
 * here the parts are put together. */
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/look.h"
#include "cli/options.h"
#include "cli/output.h"
#include "common/alloc.h"
#include "common/error.h"
#include "common/level.h"
#include "common/util.h"

#include <stdio.h>
#include <stdlib.h>

#define MEMBERS_SHOWN 4

static void add_member(json_t *objects, const json_t *worker, const json_t *part)
{
    const char *name = field_text(part, "object");
    json_t *group = json_object_get(objects, name);
    if (!group) {
        group = must(json_pack("{ss ss si s[]}", "level", field_text(part, "level"), "object", name,
                               "cores", 0, "members"));
        json_object_set_new(objects, name, group);
    }
    json_integer_set(json_object_get(group, "cores"),
                     field_count(group, "cores") + field_count(part, "cores"));
    json_array_append_new(json_object_get(group, "members"),
                          json_pack("{sI ss sI ss}", "rank", field_count(worker, "rank"), "host",
                                    field_text(worker, "host"), "cores", field_count(part, "cores"),
                                    "cpus", field_text(part, "cpus")));
}

static void merge_level(json_t *groups, const json_t *workers, enum level level)
{
    json_t *objects = must(json_object());
    size_t i, j;
    const json_t *worker, *part;
    json_array_foreach (workers, i, worker)
        json_array_foreach (json_object_get(worker, "groups"), j, part)
            if (field_is(part, "level", level_name(level)))
                add_member(objects, worker, part);
    const char *name;
    json_t *group;
    json_object_foreach (objects, name, group)
        json_array_append(groups, group);
    json_decref(objects);
}

static void add_members_cell(struct table *table, const json_t *members)
{
    char *text = NULL;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    const size_t count = json_array_size(members);
    for (size_t i = 0; i < MIN(count, MEMBERS_SHOWN); i++) {
        const json_t *member = json_array_get(members, i);
        fprintf(out, "%s%lld (%s: %s)", i ? ", " : "", field_count(member, "rank"),
                field_text(member, "host"), field_text(member, "cpus"));
    }
    if (count > MEMBERS_SHOWN)
        fprintf(out, " and %zu more", count - MEMBERS_SHOWN);
    fclose(out);
    table_cell(table, "%s", (char *)must(text));
    free(text);
}

static void print_groups(const json_t *groups)
{
    struct table *table = table_create("LEVEL OBJECT >CORES RANKS");
    size_t i;
    const json_t *group;
    json_array_foreach (groups, i, group) {
        table_cell(table, "%s", field_text(group, "level"));
        table_cell(table, "%s", field_text(group, "object"));
        table_cell(table, "%lld", field_count(group, "cores"));
        add_members_cell(table, json_object_get(group, "members"));
    }
    table_finish(table, false);
}

/* For each level, how many groups there are and how large. */
static void print_overview(const json_t *groups)
{
    struct table *table = table_create("LEVEL >GROUPS CORES");
    for (size_t i = 0; i < json_array_size(groups);) {
        const size_t first = i;
        const char *level = field_text(json_array_get(groups, i), "level");
        long long least = field_count(json_array_get(groups, i), "cores"), most = least;
        for (; field_is(json_array_get(groups, i), "level", level); i++) {
            const long long cores = field_count(json_array_get(groups, i), "cores");
            least = MIN(least, cores);
            most = MAX(most, cores);
        }
        table_cell(table, "%s", level);
        table_cell(table, "%zu", i - first);
        if (least == most)
            table_cell(table, "%lld%s", most, i - first > 1 ? " each" : "");
        else
            table_cell(table, "%lld to %lld", least, most);
    }
    table_finish(table, false);
}

/* `only` is LEVEL_COUNT for all levels. */
static void show(const json_t *answer, enum level only, bool json)
{
    json_t *merged = must(json_pack("{s[]}", "groups"));
    json_t *groups = json_object_get(merged, "groups");
    for (int level = LEVEL_COUNT - 1; level >= 0; level--)
        if (only == LEVEL_COUNT || only == (enum level)level)
            merge_level(groups, json_object_get(answer, "workers"), (enum level)level);
    if (json)
        output_json(merged);
    else if (json_array_size(groups) == 0)
        output_line("no worker has cores");
    else if (only == LEVEL_COUNT)
        print_overview(groups);
    else
        print_groups(groups);
    json_decref(merged);
}

static int topo(const char *directory, const char *level, bool json)
{
    const enum level only = level ? level_parse(level) : LEVEL_COUNT;
    if (level && only == LEVEL_COUNT) {
        inspan_error error;
        error_set(&error, INSPAN_EINVAL, "--level takes " LEVEL_NAMES ", not '%s'", level);
        return output_failure(&error);
    }
    int status;
    json_t *answer = look(directory, "topo", json, &status);
    if (answer)
        show(answer, only, json);
    json_decref(answer);
    return status;
}

int topo_main(int argc, const char **argv)
{
    char *directory = NULL, *level = NULL;
    int json = 0, status;
    const struct poptOption options[] = {
        OPTION_DIR(&directory),
        OPTION_TEXT("level", &level, "LEVEL", "list the groups of this level"),
        OPTION_JSON(&json),
        POPT_TABLEEND,
    };
    const struct usage usage = {
        .synopsis = "topo [OPTION...]",
        .description = "Shows the groups of cores that share a cache, a node, a switch and so on.\n"
                       "LEVEL is " LEVEL_NAMES ".\n\n"
                       "Example:\n"
                       "  inspan topo --level l3\n",
        .options = options,
    };
    if (options_parse(&usage, argc, argv, &status))
        status = topo(directory, level, json);
    options_free(&usage);
    return status;
}
