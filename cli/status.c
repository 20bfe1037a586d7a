/* inspan status: the cluster and its jobs, or one job. */
#include "cli/capacity.h"
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/jobs/contact.h"
#include "cli/jobs/portrait.h"
#include "cli/launch/record.h"
#include "cli/look.h"
#include "cli/output.h"
#include "cli/units.h"
#include "common/alloc.h"
#include "common/claim.h"
#include "transport/directory.h"

#include <sysexits.h>

#define ENDED_JOBS_SHOWN 10

static bool has_ended(const json_t *job)
{
    return !state_is_active(job) && !field_is(job, "state", "held");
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

/* NULL if they cannot be read. The first query is answered only when the store is open. */
static json_t *read_kept_jobs(struct session *session, const char *directory)
{
    struct answer answer;
    inspan_error error;
    if (contact_open_offline(session, directory, &error))
        return NULL;
    contact_ask(session, ABOUT_JOB(session, "job", ""), NULL, NULL);
    if (contact_ask(session, MESSAGE(Query, query, .request = "summary"), &answer, NULL))
        return NULL;
    json_t *status = json_loadb(answer.attachments[0].data, answer.attachments[0].size, 0, NULL);
    json_t *jobs = json_incref(json_object_get(status, "jobs"));
    json_decref(status);
    answer_fini(&answer);
    return jobs;
}

static int mention_kept_jobs(struct session *session, void *user)
{
    const struct errand *errand = user;
    char directory[PATH_MAX];
    if (directory_find(errand->where.directory, directory, NULL) || !look_has_store(directory) ||
        claim_is_live(directory, SUPERVISOR_CLAIM) || claim_is_live(directory, BROKER_CLAIM))
        return EX_UNAVAILABLE;
    json_t *jobs = read_kept_jobs(session, directory);
    if (json_array_size(jobs) && errand->json) {
        json_t *status = must(json_pack("{sn s[] sO}", "broker", "workers", "jobs", jobs));
        output_json(status);
        json_decref(status);
    } else if (json_array_size(jobs)) {
        output_line("it keeps %s; `inspan status JOB` and `inspan output JOB` need no cluster",
                    units_count((long long)json_array_size(jobs), "job").text);
        print_jobs(jobs);
    }
    json_decref(jobs);
    return EX_UNAVAILABLE;
}

static int show_cluster(const struct errand *errand)
{
    int status;
    json_t *answer =
        look(errand->where.directory, errand->json ? "status" : "summary", errand->json, &status);
    if (answer && errand->json)
        output_json(answer);
    else if (answer)
        print_status(answer);
    json_decref(answer);
    return status == EX_UNAVAILABLE ? session_run(mention_kept_jobs, (void *)errand) : status;
}

int status_main(int argc, const char **argv)
{
    struct errand errand = {
        .synopsis = "status [OPTION...] [JOB]",
        .description =
            "Shows a cluster and its jobs; or one job, with its failures and what it is\n"
            "waiting for. JOB is an id, a name or `last`. It never starts a cluster.\n\n"
            "Examples:\n"
            "  inspan status last\n"
            "  inspan status --json | jq '.jobs[].state'\n",
        .act = portrait_print,
        .act_on_none = show_cluster,
    };
    return errand_main(&errand, argc, argv);
}
