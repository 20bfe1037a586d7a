#include "cli/launch/record.h"

#include "cli/fields.h"
#include "common/alloc.h"
#include "common/error.h"
#include "common/smallfile.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RECORD "launch"

static const char *const wish_files[] = {
    [WISH_DRAIN] = "launch.drain", [WISH_DOWN] = "launch.down"};

struct path {
    char text[PATH_MAX + 16];
};

static struct path path_of(const char *directory, const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", directory, name);
    return path;
}

static json_t *pack_process(struct process process)
{
    return json_pack("{si sI}", "pid", process.pid, "started", process.started);
}

static struct process unpack_process(const json_t *object)
{
    return (struct process){(pid_t)field_count(object, "pid"), field_count(object, "started")};
}

static json_t *pack(const struct plan *plan, const struct launch *launch)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char *hosts = words_join(&plan->shape.hosts, "");
    /* json_string gives NULL for a name that is not UTF-8, which "o?" takes. */
    json_t *object = json_pack(
        "{so? so so so? so? si ss sb}", "host", json_string(host), "supervisor",
        pack_process(process_find(getpid(), NULL)), "launcher", pack_process(launch->launcher),
        "temporary", json_string(launch->scratch.temporary), "memory",
        json_string(launch->scratch.memory), "ranks", (int)shape_ranks(&plan->shape), "hosts",
        hosts, "until_idle", plan->until_idle);
    free(hosts);
    json_t *resources = must(json_array());
    for (size_t i = 0; i < plan->resources.count; i++)
        json_array_append_new(resources, json_string(plan->resources.items[i]));
    json_object_set_new(must(object), "resources", resources);
    return object;
}

int record_write(const struct plan *plan, const struct launch *launch, inspan_error *error)
{
    const struct path path = path_of(plan->directory, RECORD);
    json_t *object = pack(plan, launch);
    char *text = must(json_dumps(object, 0));
    const int failure = smallfile_publish(path.text, text, strlen(text), true)
                            ? error_system(error, "cannot write %s", path.text)
                            : 0;
    free(text);
    json_decref(object);
    return failure;
}

bool record_read(const char *directory, struct record *record)
{
    *record = (struct record){0};
    json_t *object = json_load_file(path_of(directory, RECORD).text, 0, NULL);
    if (!object)
        return false;
    struct scratch *scratch = &record->launch.scratch;
    snprintf(record->host, sizeof record->host, "%s", field_text(object, "host"));
    snprintf(scratch->temporary, sizeof scratch->temporary, "%s", field_text(object, "temporary"));
    snprintf(scratch->memory, sizeof scratch->memory, "%s", field_text(object, "memory"));
    record->supervisor = unpack_process(json_object_get(object, "supervisor"));
    record->launch.launcher = unpack_process(json_object_get(object, "launcher"));
    record->shape.ranks = (unsigned)field_count(object, "ranks");
    if (*field_text(object, "hosts"))
        shape_read_hosts(&record->shape, field_text(object, "hosts"), NULL);
    size_t i;
    const json_t *resource;
    json_array_foreach (json_object_get(object, "resources"), i, resource)
        if (json_is_string(resource))
            words_add(&record->resources, json_string_value(resource));
    record->until_idle = field_flag(object, "until_idle");
    json_decref(object);
    return true;
}

void record_fini(struct record *record)
{
    shape_fini(&record->shape);
    words_fini(&record->resources);
}

bool record_is_running_here(const struct record *record)
{
    return host_is_this(record->host) && process_is_running(record->supervisor);
}

void record_remove(const char *directory)
{
    unlink(path_of(directory, RECORD).text);
    unlink(path_of(directory, wish_files[WISH_DRAIN]).text);
    unlink(path_of(directory, wish_files[WISH_DOWN]).text);
}

void record_leave_wish(const char *directory, enum wish wish)
{
    smallfile_publish(path_of(directory, wish_files[wish]).text, "", 0, true);
}

enum wish record_read_wish(const char *directory)
{
    for (enum wish wish = WISH_DOWN; wish > WISH_NONE; wish--)
        if (access(path_of(directory, wish_files[wish]).text, F_OK) == 0)
            return wish;
    return WISH_NONE;
}
