/* A step gets all of its nodes' CPUs and memory for the asking. GPUs must be counted out: left to
 * itself, a step of one task a node gets one task's worth, or the least that every node has. */
#include "cli/launch/slurm.h"

#include "cli/launch/hostlist.h"
#include "common/alloc.h"
#include "common/allocation.h"
#include "common/error.h"
#include "common/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WHOLE_NODES "--no-kill", "--overlap", "--whole", "--mem=0"

static int add_component(struct roster *roster, const char *variable, unsigned component,
                         inspan_error *error)
{
    const char *list = getenv(variable);
    struct words hosts = {0};
    const bool good = !list || hostlist_expand(list, &hosts);
    for (size_t i = 0; good && i < hosts.count; i++)
        roster_add(roster, hosts.items[i], component);
    words_fini(&hosts);
    return good ? 0 : error_set(error, INSPAN_EINVAL, "$%s is no list of nodes", variable);
}

/* Of "gpu:a100:2(IDX:0,2),gpu:1(IDX:1),nic:1", up to a blank. */
static unsigned count_gpus(const char *list)
{
    unsigned gpus = 0;
    for (const char *at = list; *at && *at != ' '; at += *at == ',') {
        const size_t length = strcspn(at, "(, ");
        const char *colon = memrchr(at, ':', length);
        if (strncmp(at, "gpu:", 4) == 0)
            gpus += (unsigned)strtoul(colon + 1, NULL, 10);
        at += length;
        if (*at == '(')
            at += strcspn(at, ") ");
        at += *at == ')';
    }
    return gpus;
}

/* A job's line has "Nodes=h[2-3] CPU_IDs=0-1 Mem=1000 GRES=gpu:1(IDX:0)" for each kind of node. */
static void read_gpus_of_line(struct roster *roster, const char *line)
{
    for (const char *at = line; (at = strstr(at, " Nodes=")); at++) {
        const char *list = at + strlen(" Nodes="), *resources = strstr(list, " GRES=");
        const unsigned gpus = resources ? count_gpus(resources + strlen(" GRES=")) : 0;
        char *names = must(strndup(list, strcspn(list, " ")));
        struct words hosts = {0};
        hostlist_expand(names, &hosts);
        for (size_t i = 0; i < hosts.count; i++) {
            struct roster_node *node = roster_find(roster, hosts.items[i]);
            if (node && gpus) {
                node->gpus = gpus;
                roster->has_gpus = true;
            }
        }
        words_fini(&hosts);
        free(names);
    }
}

/* The answer for an array's first job also lists the others. */
static void read_gpus(struct roster *roster)
{
    const char *id = allocation_id();
    char *answer = allocation_ask((const char *[]){"scontrol", "-do", "show", "job", id, NULL});
    char *own = must_format("JobId=%s ", id), *component = must_format(" HetJobId=%s ", id);
    for (char *rest = answer; rest;) {
        const char *line = strsep(&rest, "\n");
        if (strncmp(line, own, strlen(own)) == 0 || strstr(line, component))
            read_gpus_of_line(roster, line);
    }
    free(component);
    free(own);
    free(answer);
}

int slurm_read_nodes(struct roster *roster, inspan_error *error)
{
    roster->heterogeneous = getenv("SLURM_JOB_NODELIST_HET_GROUP_1") != NULL;
    if (!roster->heterogeneous && add_component(roster, "SLURM_JOB_NODELIST", 0, error))
        return error->code;
    for (unsigned component = 0; roster->heterogeneous; component++) {
        char variable[64];
        snprintf(variable, sizeof variable, "SLURM_JOB_NODELIST_HET_GROUP_%u", component);
        if (!getenv(variable))
            break;
        if (add_component(roster, variable, component, error))
            return error->code;
    }
    const char *here = getenv("SLURMD_NODENAME");
    struct roster_node *own = here ? roster_find(roster, here) : NULL;
    if (own) {
        const struct roster_node first = roster->nodes[0];
        roster->nodes[0] = *own;
        *own = first;
        roster->on_first_node = true;
    }
    if (roster->count > (own ? 1 : 0))
        read_gpus(roster);
    return 0;
}

bool slurm_is_uniform(const struct roster *roster)
{
    for (size_t i = 1; i < roster->count; i++)
        if (roster->nodes[i].gpus != roster->nodes[0].gpus)
            return false;
    return !roster->heterogeneous;
}

/* A step in several parts of a plain job is refused a count for each node, but not one in all. */
static char *gpu_option(unsigned gpus, bool in_all)
{
    if (!gpus)
        return must_strdup("--gres=none");
    return must_format("%s%u", in_all ? "--gpus=" : "--gres=gpu:", gpus);
}

/* Nodes that one set of srun's options serves. */
struct part {
    struct words hosts;
    unsigned component, gpus, ranks;
};

static bool belongs_to(const struct roster *roster, const struct roster_node *node,
                       const struct part *part)
{
    if (roster->heterogeneous)
        return node->component == part->component;
    return (!node->gpus && !part->gpus) || slurm_is_uniform(roster);
}

/* Slurm lets a step divide a plain job's nodes, but not a component's. */
static size_t divide(const struct roster *roster, const struct shape *shape, struct part *parts)
{
    const size_t hosts = shape->hosts.count, ranks = shape_ranks(shape);
    size_t count = 0;
    for (size_t i = 0; i < hosts; i++) {
        const struct roster_node *known = roster_find(roster, shape->hosts.items[i]);
        const struct roster_node node = known ? *known : (struct roster_node){0};
        struct part *part = parts;
        while (part < parts + count && !belongs_to(roster, &node, part))
            part++;
        if (part == parts + count)
            parts[count++] = (struct part){.component = node.component, .gpus = node.gpus};
        words_add(&part->hosts, shape->hosts.items[i]);
        part->gpus = MIN(part->gpus, node.gpus);
        part->ranks += (unsigned)(ranks / hosts + (i < ranks % hosts));
    }
    return count;
}

static void add_part(struct words *command, const struct roster *roster, const struct part *part)
{
    WORDS_ADD(command, WHOLE_NODES, "--kill-on-bad-exit=0", "--nodelist");
    words_take(command, words_join(&part->hosts, ""));
    words_take(command, must_format("--nodes=%zu", part->hosts.count));
    words_take(command, must_format("--ntasks=%u", part->ranks));
    if (part->ranks > part->hosts.count)
        WORDS_ADD(command, "--overcommit", "--distribution=cyclic");
    if (roster->heterogeneous)
        words_take(command, must_format("--het-group=%u", part->component));
    if (roster->has_gpus)
        words_take(command,
                   gpu_option(part->gpus, !roster->heterogeneous && !slurm_is_uniform(roster)));
}

void slurm_add_step(struct words *command, const struct plan *plan, const struct shape *shape,
                    const struct words *program)
{
    struct part *parts = must_alloc(shape->hosts.count, sizeof *parts);
    const size_t count = divide(&plan->roster, shape, parts);
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            words_add(command, ":");
        add_part(command, &plan->roster, &parts[i]);
        words_append(command, &plan->launcher_words);
        words_append(command, program);
        words_fini(&parts[i].hosts);
    }
    free(parts);
}

/* Ends `words`, none of which has a comma. */
static char *join_by_blanks(struct words *words)
{
    char *text = words_join(words, "");
    words_fini(words);
    for (char *comma = text; (comma = strchr(comma, ','));)
        *comma = ' ';
    return text;
}

char *slurm_options_for_mpirun(const struct roster *roster)
{
    struct words options = {0};
    WORDS_ADD(&options, WHOLE_NODES);
    if (roster->has_gpus)
        words_take(&options, gpu_option(roster->nodes[0].gpus, false));
    return join_by_blanks(&options);
}

static void write_case(FILE *script, const struct roster *roster, struct roster_node *node)
{
    struct words options = {0};
    add_part(&options, roster, &(struct part){{&node->name, 1}, node->component, node->gpus, 1});
    char *text = join_by_blanks(&options);
    fprintf(script, "%s) options='%s' ;;\n", node->name, text);
    free(text);
}

int slurm_write_agent(const struct plan *plan, const char *path, inspan_error *error)
{
    FILE *script = fopen(path, "we");
    if (!script)
        return error_system(error, "cannot write %s", path);
    fputs("case $1 in\n", script);
    for (size_t i = 0; i < plan->roster.count; i++)
        write_case(script, &plan->roster, &plan->roster.nodes[i]);
    fputs("*) echo \"$1 is not in this job\" >&2; exit 255 ;;\n"
          "esac\n"
          "shift\n"
          "unset CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK\n"
          "exec \"$INSPAN_SRUN\" --mpi=none $options /bin/sh -c \"$*\"\n",
          script);
    return fclose(script) == 0 ? 0 : error_system(error, "cannot write %s", path);
}
