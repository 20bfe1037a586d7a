/* inspan status: the cluster and its jobs. */
#include "cli/capacity.h"
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/look.h"
#include "cli/output.h"
#include "cli/units.h"

#define ENDED_JOBS_SHOWN 10

static bool has_ended(const json_t *job)
{
    return !field_is(job, "state", "waiting") && !field_is(job, "state", "running") &&
           !field_is(job, "state", "stopping");
}

static void add_job(struct table *table, const json_t *job)
{
    const char *name = field_text(job, "name");
    table_cell(table, "%.8s", field_text(job, "id"));
    table_cell(table, "%s", *name ? name : basename(field_text(job, "program")));
    table_cell(table, "%s", field_text(job, "state"));
    if (field_count(job, "total"))
        table_cell(table, "%lld/%lld", field_count(job, "done"), field_count(job, "total"));
    else
        table_cell(table, "%lld", field_count(job, "done"));
    table_cell(table, "%lld", field_count(job, "failed"));
    table_cell(table, "%lld", field_count(job, "lanes"));
    table_cell(table, "%s", field_text(job, has_ended(job) ? "message" : "waiting_for"));
}

static void print_set_aside(const json_t *job)
{
    size_t i;
    const json_t *node;
    json_array_foreach (json_object_get(job, "set_aside"), i, node)
        output_line("job %.8s does not use %s: %s", field_text(job, "id"), field_text(node, "host"),
                    field_text(node, "reason"));
}

static void print_jobs(const json_t *jobs)
{
    size_t i, ended = 0;
    const json_t *job;
    json_array_foreach (jobs, i, job)
        ended += has_ended(job);
    const size_t hidden = ended > ENDED_JOBS_SHOWN ? ended - ENDED_JOBS_SHOWN : 0;

    struct table *table = table_create("JOB NAME STATE >DONE >FAILED >LANES NOTE");
    size_t passed = 0;
    json_array_foreach (jobs, i, job)
        if (!has_ended(job) || passed++ >= hidden)
            add_job(table, job);
    table_finish(table, true);
    if (hidden)
        output_line("and %zu more that have ended (--json has them)", hidden);
    json_array_foreach (jobs, i, job)
        if (!has_ended(job))
            print_set_aside(job);
}

static void print_status(const json_t *status)
{
    const json_t *broker = json_object_get(status, "broker");
    const json_t *jobs = json_object_get(status, "jobs");
    output_line("cluster  %s", field_text(broker, "dir"));
    output_line("broker   %s, pid %lld, up %s%s", field_text(broker, "host"),
                field_count(broker, "pid"), units_duration(field_real(broker, "uptime_s")).text,
                field_flag(broker, "draining") ? ", draining" : "");
    output_line("workers  %s", capacity_describe(status).text);
    if (json_array_size(jobs))
        print_jobs(jobs);
    else
        output_line("jobs     none");
}

int status_main(int argc, const char **argv)
{
    const struct view view = {
        .synopsis = "status [OPTION...]",
        .description = "Shows a cluster and its jobs. It never starts one.\n\n"
                       "Example:\n"
                       "  inspan status --json | jq '.jobs[].state'\n",
        .select = json_incref,
        .print = print_status,
    };
    return look_at_status(&view, argc, argv);
}
