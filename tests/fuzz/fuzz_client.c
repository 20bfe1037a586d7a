/* A broker's messages into a client that has one stream of each kind, and two queries. Whatever
 * they were, outcomes come in order and only for packages that exist, and everything ends exactly
 * once. */
#include "libclient/direct.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/script.h"

#include <stdlib.h>

#define PACKAGES_AT_ONCE 8

struct job {
    inspan_stream *stream; /* NULL once it has ended */
    bool reads, unordered, pause_within;
    uint64_t written, next;
};

static void note_outcome(struct job *job, uint64_t index)
{
    REQUIRE(job->stream);
    REQUIRE(job->reads || index < job->written);
    REQUIRE(job->unordered || index >= job->next);
    job->next = index + 1;
    if (job->pause_within)
        inspan_pause(job->stream);
    job->pause_within = false;
}

static int on_result(void *user, uint64_t index, inspan_bytes result)
{
    note_outcome(user, index);
    rig_digest(0, result.data, result.size);
    return 0;
}

static int on_failure(void *user, uint64_t index, const inspan_failure *failure)
{
    note_outcome(user, index);
    return 0;
}

static void on_outcome(void *user, const struct outcome *outcome)
{
    on_result(user, outcome->index, outcome->result);
    rig_digest(0, outcome->package.data, outcome->package.size);
    REQUIRE(((struct job *)user)->reads || outcome->package.size == outcome->index % 5);
}

static void on_text(void *user, const char *host, inspan_bytes text)
{
    rig_digest(strlen(host), text.data, text.size);
}

static void on_printed(void *user, const Wire__Printed *printed)
{
    on_text(user, printed->host, (inspan_bytes){printed->text.data, printed->text.len});
}

static void on_end(void *user, const inspan_error *error)
{
    struct job *job = user;
    REQUIRE(job->stream);
    REQUIRE(!error || error->code < 0);
    job->stream = NULL;
}

static void on_json(void *user, const char *json, const inspan_error *error)
{
    REQUIRE(!json != !error);
    ++*(int *)user;
}

static void on_answer(void *user, const Wire__Answer *answer, const struct slice *attachments,
                      const inspan_error *error)
{
    REQUIRE(!answer != !error);
    ++*(int *)user;
}

/* In the order of their handles. */
static void open_jobs(inspan_client *client, struct job *jobs, uint8_t options)
{
    const inspan_on_error on_error = options / 2 % (INSPAN_IGNORE + 1);
    const inspan_job job = {.program = (const char *const[]){"/dev/null/program", NULL},
                            .process = on_result,
                            .failed = on_failure,
                            .printed = on_text,
                            .user = jobs,
                            .unordered = jobs->unordered = options & 1,
                            .on_error = on_error};
    REQUIRE(inspan_open(client, &job, &(inspan_stream_options){.on_end = on_end}, &jobs->stream,
                        NULL) == 0);
    for (int handle = HANDLE_DIRECT; handle <= HANDLE_READER; handle++) {
        struct job *own = &jobs[handle - 1];
        own->reads = handle == HANDLE_READER;
        own->unordered = job.unordered && !own->reads;
        const Wire__Job *spec =
            MESSAGE(Job, job, .detached = handle == HANDLE_DETACHED, .on_error = on_error,
                    .access = own->reads ? WIRE__ACCESS__ACCESS_READ : WIRE__ACCESS__ACCESS_WRITE);
        const struct direct_options direct = {.stream.on_end = on_end,
                                              .on_outcome = on_outcome,
                                              .on_printed = on_printed,
                                              .user = own,
                                              .unordered = own->unordered};
        REQUIRE(direct_open(client, spec, &direct, &own->stream, NULL) == 0);
    }
}

static void act_on(struct job *job, enum client_act act)
{
    for (int i = 0; act == ACT_WRITE && i < PACKAGES_AT_ONCE; i++)
        job->written += inspan_write(job->stream, "abcd", job->written % 5) >= 0;
    if (act == ACT_END)
        inspan_end(job->stream);
    else if (act == ACT_PAUSE)
        inspan_pause(job->stream);
    else if (act == ACT_RESUME)
        inspan_resume(job->stream);
    else if (act == ACT_CANCEL)
        inspan_cancel(job->stream);
    job->pause_within |= act == ACT_PAUSE_WITHIN;
}

static void act_on_all(struct job *jobs, enum client_act act)
{
    for (struct job *job = jobs; job < jobs + HANDLE_READER; job++)
        if (job->stream)
            act_on(job, act);
}

/* The first byte chooses the streams' options. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    setenv("INSPAN_DIR", rig_scratch(), 1);
    struct rig rig = {0};
    rig_init(&rig);
    struct link *broker;
    inspan_client *client;
    REQUIRE(direct_adopt(&rig.loop, rig_connect(&rig, &broker), &client, NULL) == 0);
    struct job jobs[HANDLE_READER] = {0};
    open_jobs(client, jobs, data[0]);
    int answers[2] = {0};
    REQUIRE(inspan_query(client, "status", on_json, &answers[0], NULL) == 0);
    REQUIRE(direct_query(client, MESSAGE(Query, query, .request = "job"), on_answer, &answers[1],
                         NULL) == 0);
    act_on_all(jobs, ACT_WRITE);

    struct step step;
    for (struct script script = {data + 1, data + size}; script_next(&script, rig.hub, &step);) {
        act_on_all(jobs, step.control >> CONTROL_BITS);
        step_send(&step, broker);
        if (!(step.control & CONTROL_HURRY))
            rig_settle(&rig);
    }
    inspan_close(client);
    link_close(broker);
    rig_fini(&rig);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        REQUIRE(!jobs[i].stream);
    REQUIRE(answers[0] == 1 && answers[1] == 1);
    return 0;
}
