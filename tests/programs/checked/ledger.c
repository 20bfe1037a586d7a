#include "tests/programs/checked/ledger.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tests/programs/checked/content.h"
#include "tests/programs/checked/require.h"

#define MAX_LISTED_FAILURES 1000

static bool has_bit(const uint8_t *bits, uint64_t index)
{
    return bits[index / 8] & (1 << (index % 8));
}

static void require_own_thread(const struct ledger *ledger)
{
    require(pthread_equal(pthread_self(), ledger->thread), "a callback came on another thread");
}

/* Past the failure that stopped a job, packages that did not run leave gaps. */
static void note_ordered(struct ledger *ledger, uint64_t index)
{
    const bool stopped = ledger->failed > 0 && ledger->plan->job.on_error == INSPAN_STOP;
    require(stopped ? index >= ledger->turn : index == ledger->turn,
            "got %" PRIu64 " in the turn of %" PRIu64, index, ledger->turn);
    ledger->turn = index + 1;
    ledger->lowest_missing += index == ledger->lowest_missing;
}

static void note_unordered(struct ledger *ledger, uint64_t index)
{
    require(!has_bit(ledger->delivered, index), "got %" PRIu64 " twice", index);
    ledger->delivered[index / 8] |= 1 << (index % 8);
    ledger->out_of_order += index != ledger->lowest_missing;
    while (has_bit(ledger->delivered, ledger->lowest_missing))
        ledger->lowest_missing++;
}

static void note_delivered(struct ledger *ledger, uint64_t index)
{
    require_own_thread(ledger);
    require(index < ledger->built, "got %" PRIu64 ", which was not built", index);
    if (ledger->delivered)
        note_unordered(ledger, index);
    else
        note_ordered(ledger, index);
}

static int apply_rules(const struct ledger *ledger, enum stage stage, uint64_t index)
{
    return rules_apply(&ledger->plan->rules, &(struct call){stage, index}) ? 0 : -1;
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    struct ledger *ledger = user;
    note_delivered(ledger, index);
    require(content_matches(content_of_result(ledger->plan, index), result),
            "result %" PRIu64 " is wrong", index);
    ledger->processed++;
    return apply_rules(ledger, STAGE_PROCESS, index);
}

static const char *cause_name(inspan_cause cause)
{
    static const char *const names[] = {
        [INSPAN_CAUSE_ERROR] = "error",   [INSPAN_CAUSE_SIGNAL] = "signal",
        [INSPAN_CAUSE_EXIT] = "exit",     [INSPAN_CAUSE_TIMEOUT] = "timeout",
        [INSPAN_CAUSE_WORKER] = "worker",
    };
    require(cause >= INSPAN_CAUSE_ERROR && cause <= INSPAN_CAUSE_WORKER, "cause %d", cause);
    return names[cause];
}

static int failed(void *user, uint64_t index, const inspan_failure *failure)
{
    struct ledger *ledger = user;
    note_delivered(ledger, index);
    require(failure->index == index, "failure %" PRIu64 " has another index", index);
    if (ledger->failed++ < MAX_LISTED_FAILURES) {
        json_t *entry = json_pack("{sI ss si ss ss}", "index", (json_int_t)index, "cause",
                                  cause_name(failure->cause), "attempts", failure->attempts, "host",
                                  failure->host, "message", failure->message);
        require(entry, "failure %" PRIu64 " lacks a host or a message", index);
        json_array_append_new(ledger->failures, entry);
    }
    return apply_rules(ledger, STAGE_FAILED, index);
}

static void printed(void *user, const char *host, inspan_bytes text)
{
    struct ledger *ledger = user;
    require_own_thread(ledger);
    require(host, "text was printed on no host");
    ledger->printed_bytes += text.size;
}

inspan_job ledger_init(struct ledger *ledger, const struct plan *plan)
{
    *ledger = (struct ledger){
        .plan = plan,
        .thread = pthread_self(),
        .failures = json_array(),
        .shared = content_create(content_of_shared(plan)),
    };
    if (plan->job.unordered) {
        ledger->delivered = calloc(plan->count / 8 + 1, 1);
        require(ledger->delivered, "out of memory");
    }
    inspan_job job = plan->job;
    job.process = process;
    job.failed = failed;
    job.printed = plan->capture ? printed : NULL;
    job.user = ledger;
    job.shared = (inspan_bytes){ledger->shared, plan->shared_size};
    return job;
}

void ledger_note_built(struct ledger *ledger, uint64_t index)
{
    require_own_thread(ledger);
    require(index == ledger->built, "built %" PRIu64 " out of turn", index);
    uint64_t ahead = ++ledger->built - ledger->processed - ledger->failed;
    if (ahead > ledger->most_ahead)
        ledger->most_ahead = ahead;
}

static void require_complete(const struct ledger *ledger)
{
    require(ledger->lowest_missing == (uint64_t)ledger->plan->count,
            "the job succeeded without result %" PRIu64, ledger->lowest_missing);
    require(!ledger->failed || ledger->plan->job.on_error == INSPAN_IGNORE,
            "the job succeeded although a package failed");
}

static void set_count(json_t *summary, const char *key, uint64_t count)
{
    json_object_set_new(summary, key, json_integer((json_int_t)count));
}

json_t *ledger_fini(struct ledger *ledger, const inspan_error *error)
{
    if (!error)
        require_complete(ledger);
    json_t *summary = json_pack("{si ss so}", "code", error ? error->code : 0, "message",
                                error ? error->message : "", "failures", ledger->failures);
    require(summary, "the error's message is not UTF-8");
    set_count(summary, "built", ledger->built);
    set_count(summary, "processed", ledger->processed);
    set_count(summary, "failed", ledger->failed);
    set_count(summary, "lowest_missing", ledger->lowest_missing);
    set_count(summary, "out_of_order", ledger->out_of_order);
    set_count(summary, "most_ahead", ledger->most_ahead);
    set_count(summary, "printed_bytes", ledger->printed_bytes);
    free(ledger->delivered);
    free(ledger->shared);
    return summary;
}

void print_json(json_t *json)
{
    json_dumpf(json, stdout, 0);
    putchar('\n');
    json_decref(json);
}
