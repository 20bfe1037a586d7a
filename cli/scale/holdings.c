#include "cli/scale/holdings.h"

#include "cli/events.h"
#include "cli/fields.h"
#include "cli/scale/demand.h"
#include "cli/scale/script.h"
#include "cli/units.h"
#include "common/alloc.h"
#include "common/error.h"
#include "common/log.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

/* An allocation that runs this long without joining is stuck. */
#define JOIN_MS 600000

#define ID_BYTES 128
#define ID_LETTERS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz._@-"

struct entry {
    struct list node;
    char id[ID_BYTES];
    struct sighting sighting; /* the last that told something */
    uint64_t queued_ms;       /* when it was last known not to run */
    bool present, busy;       /* at the broker, now */
    bool joined, worked;      /* ever */
    bool shunned;             /* when it was last present, there was a backlog that fits it */
    bool disowned;            /* we have tried to cancel it, so its end is no failure */
    bool cancelled;
};

void holdings_init(struct holdings *holdings)
{
    list_init(&holdings->entries);
}

static void entry_destroy(struct entry *entry)
{
    list_remove(&entry->node);
    free(entry);
}

static void suffer(struct holdings *holdings, enum experience experience, const char *what)
{
    policy_note(&holdings->policy, experience, now_ms());
    const uint64_t pause_ms =
        holdings->policy.resume_ms - MIN(holdings->policy.resume_ms, now_ms());
    log_warning("%s; no submission for %s", what, units_duration((double)pause_ms / 1e3).text);
}

/* ---- What the broker says ---- */

/* GPUs count for more than any number of cores. */
static double size_of(const json_t *kinds)
{
    double size = 0;
    size_t i;
    const json_t *kind;
    json_array_foreach (kinds, i, kind)
        size += field_real(kind, "workers") *
                (1e6 * field_real(kind, "gpus") + field_real(kind, "cores"));
    return size;
}

static const json_t *island_of(const json_t *summary, const char *id)
{
    size_t i;
    const json_t *island;
    json_array_foreach (json_object_get(summary, "islands"), i, island)
        if (field_is(island, "allocation", id) && field_count(island, "awaited") == 0)
            return island;
    return NULL;
}

static void observe(struct holdings *holdings, struct entry *entry, const json_t *summary)
{
    const json_t *island = island_of(summary, entry->id);
    json_t *kinds = json_object_get(island, "kinds");
    entry->present = island != NULL;
    if (!island)
        return;
    if (!entry->joined && !holdings->quiet)
        log_info("allocation %s has joined, with %s", entry->id,
                 units_count(field_count(island, "workers"), "worker").text);
    if (size_of(kinds) > size_of(holdings->kinds)) {
        json_decref(holdings->kinds);
        holdings->kinds = json_incref(kinds);
    }
    if (!entry->worked && field_count(island, "done") > 0) {
        entry->worked = true;
        policy_note(&holdings->policy, EXPERIENCE_WORKED, now_ms());
    }
    entry->joined = true;
    entry->busy = field_count(island, "running") > 0;
    entry->shunned = demand_of(json_object_get(summary, "jobs"), holdings->kinds) > 0;
}

/* ---- What the scheduler says ---- */

/* One that could not be cancelled is tried again when it is next found needless. */
static void cancel(struct holdings *holdings, const struct words *ids)
{
    if (ids->count == 0)
        return;
    struct words command = {0};
    words_extend(&command, holdings->queue->cancel);
    words_append(&command, ids);
    struct reply reply = tool_run(&command, NULL);
    char *names = words_join(ids, "");
    if (!reply.succeeded)
        log_warning("cannot cancel %s: %s", names, reply.errors);
    else if (!holdings->quiet)
        log_info("cancelled %s", names);
    LIST_EACH (struct entry, entry, &holdings->entries, node) {
        entry->disowned |= words_contain(ids, entry->id);
        entry->cancelled |= words_contain(ids, entry->id) && reply.succeeded;
    }
    free(names);
    reply_fini(&reply);
}

static void blame(struct holdings *holdings, const struct entry *entry, const char *what)
{
    char *last_words = script_last_words(holdings->directory, entry->id);
    char *message = must_format("allocation %s %s: %s", entry->id, what, last_words);
    suffer(holdings, EXPERIENCE_FAILED, message);
    free(message);
    free(last_words);
}

static void bury(struct holdings *holdings, struct entry *entry)
{
    if (!entry->joined && !entry->disowned) {
        blame(holdings, entry, "ended without joining");
    } else if (entry->shunned && !entry->worked && !entry->disowned) {
        blame(holdings, entry, "left without finishing a package, though some were waiting");
    } else {
        if (!entry->cancelled && !holdings->quiet)
            log_info("allocation %s has ended", entry->id);
        if (entry->joined || entry->sighting.standing == STANDING_QUEUED)
            script_remove_log(holdings->directory, entry->id);
    }
    entry_destroy(entry);
}

static void follow(struct holdings *holdings, struct entry *entry, struct sighting sighting)
{
    if (sighting.reason[0] && strcmp(sighting.reason, entry->sighting.reason) != 0 &&
        !holdings->quiet)
        log_info("allocation %s is queued: %s", entry->id, sighting.reason);
    if (entry->sighting.standing == STANDING_QUEUED)
        entry->queued_ms = now_ms();
    entry->sighting = sighting;
    if (entry->joined || entry->cancelled || now_ms() - entry->queued_ms < JOIN_MS)
        return;
    blame(holdings, entry, "runs but does not join");
    struct words ids = {0};
    words_add(&ids, entry->id);
    cancel(holdings, &ids);
    words_fini(&ids);
}

static void ask_about(struct holdings *holdings, const struct words *ids)
{
    struct words command = {0};
    holdings->queue->list(&command, ids);
    struct reply listing = tool_run(&command, NULL);
    bool deaf = false;
    LIST_EACH (struct entry, entry, &holdings->entries, node) {
        if (entry->present)
            continue;
        const struct sighting sighting = holdings->queue->find(&listing, entry->id);
        if (sighting.standing == STANDING_UNKNOWN)
            deaf = true;
        else if (sighting.standing == STANDING_ENDED)
            bury(holdings, entry);
        else
            follow(holdings, entry, sighting);
    }
    if (deaf && !holdings->deaf)
        log_warning("cannot learn what has become of the allocations: %s", listing.errors);
    holdings->deaf = deaf;
    holdings->polled_ms = now_ms();
    reply_fini(&listing);
}

void holdings_update(struct holdings *holdings, const json_t *summary)
{
    struct words absent = {0};
    LIST_EACH (struct entry, entry, &holdings->entries, node) {
        observe(holdings, entry, summary);
        if (!entry->present)
            words_add(&absent, entry->id);
    }
    if (absent.count > 0 && now_ms() - holdings->polled_ms >= holdings->poll_ms)
        ask_about(holdings, &absent);
    words_fini(&absent);
}

/* ---- What we do ---- */

static bool is_queued(const struct entry *entry)
{
    return !entry->joined && !entry->cancelled && entry->sighting.standing == STANDING_QUEUED;
}

struct census holdings_census(const struct holdings *holdings)
{
    struct census census = {0};
    LIST_EACH (struct entry, entry, &holdings->entries, node) {
        if (is_queued(entry))
            census.queued++;
        else if (entry->cancelled || (entry->joined && !entry->present))
            census.leaving++;
        else if (entry->busy)
            census.working++;
        else
            census.spare++;
    }
    return census;
}

/* The id has a line to itself, but for Slurm's ";cluster". A site's wrapper may print more, and to
 * guess among two numbers could be to cancel a stranger's job. */
static bool read_id(const char *output, char id[ID_BYTES])
{
    unsigned found = 0;
    for (const char *line = output; *line; line += strcspn(line, "\n")) {
        line += strspn(line, " \n");
        const size_t length = strspn(line, ID_LETTERS);
        if (!isdigit((unsigned char)*line) || length >= ID_BYTES || !strchr(";\n", line[length]))
            continue;
        snprintf(id, ID_BYTES, "%.*s", (int)length, line);
        found++;
    }
    return found == 1;
}

static bool enrol(struct holdings *holdings, const char *output)
{
    struct entry *entry = must_alloc(1, sizeof *entry);
    if (!read_id(output, entry->id)) {
        free(entry);
        return false;
    }
    entry->sighting.standing = STANDING_QUEUED;
    list_add(&holdings->entries, &entry->node);
    holdings->accepted = true;
    if (!holdings->quiet)
        log_info("submitted allocation %s", entry->id);
    return true;
}

bool holdings_submit(struct holdings *holdings, inspan_error *error)
{
    const struct queue *queue = holdings->queue;
    struct words command = {0};
    words_extend(&command, queue->submit);
    if (holdings->words)
        words_extend(&command, holdings->words);
    char *script = script_make(holdings->self, holdings->directory, queue->id_variable,
                               holdings->policy.idle_ms);
    struct reply reply = tool_run(&command, script);
    const bool submitted = reply.succeeded && enrol(holdings, reply.output);
    if (!submitted) {
        inspan_error refusal;
        error_set(&refusal, INSPAN_EINVAL, "%s: %s",
                  reply.succeeded ? "a submission gave no single job id"
                                  : "a submission was refused",
                  reply.succeeded ? reply.output : reply.errors);
        if (!reply.succeeded && reply_mentions(&reply, queue->deferrals))
            suffer(holdings, EXPERIENCE_DEFERRED, refusal.message);
        else if (holdings->accepted)
            suffer(holdings, EXPERIENCE_FAILED, refusal.message);
        else
            *error = refusal;
    }
    reply_fini(&reply);
    free(script);
    return submitted;
}

void holdings_cancel_queued(struct holdings *holdings, unsigned count)
{
    unsigned kept = holdings_census(holdings).queued - count;
    struct words ids = {0};
    LIST_EACH (struct entry, entry, &holdings->entries, node) {
        if (is_queued(entry) && kept > 0)
            kept--;
        else if (is_queued(entry))
            words_add(&ids, entry->id);
    }
    cancel(holdings, &ids);
    words_fini(&ids);
}

void holdings_fini(struct holdings *holdings)
{
    struct words ids = {0};
    LIST_EACH (struct entry, entry, &holdings->entries, node)
        if (!entry->joined && !entry->cancelled)
            words_add(&ids, entry->id);
    cancel(holdings, &ids);
    words_fini(&ids);
    LIST_EACH (struct entry, entry, &holdings->entries, node) {
        if (entry->worked)
            script_remove_log(holdings->directory, entry->id);
        entry_destroy(entry);
    }
    json_decref(holdings->kinds);
}
