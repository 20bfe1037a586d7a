#include "cli/jobs/history.h"

#include "cli/jobs/flow.h"
#include "cli/jobs/screen.h"
#include "common/alloc.h"
#include "common/error.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <unistd.h>

struct key {
    uint8_t digest[16];
    uint64_t index; /* only if the command uses it */
};

/* A result that still holds. */
struct finding {
    struct key key;
    uint64_t index;
    size_t taken; /* in the first of equal keys: how many of them are */
};

static struct key key_of(const struct history *history, uint64_t index, struct bytes package)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(package.data, package.size, digest);
    struct key key = {.index = command_uses_index(history->job.command, package) ? index : 0};
    memcpy(key.digest, digest, sizeof key.digest);
    return key;
}

static int compare(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    const int order = memcmp(&a->key, &b->key, sizeof a->key);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static void remember(struct history *history, const struct report *report)
{
    if (history->count == history->capacity) {
        history->capacity = 2 * history->capacity + 64;
        history->findings =
            must(reallocarray(history->findings, history->capacity, sizeof *history->findings));
    }
    history->findings[history->count++] =
        (struct finding){key_of(history, report->index, BYTES(report->package)), report->index};
}

static bool has_lost_output(const struct history *history, const struct report *report)
{
    char *path = output_path(history->job.command, report->index, BYTES(report->package));
    const bool lost = path && access(path, F_OK) != 0;
    free(path);
    return lost;
}

static int consider(struct history *history, const struct request *request,
                    const struct report *report, inspan_error *error)
{
    if (report->failure || report->unfinished)
        return 0;
    const Command__Stamp *changed =
        request->ignore_files ? NULL : result_changed_file(report->result, AT_FDCWD);
    if (changed && !request->update)
        return error_set(error, INSPAN_ECHANGED,
                         "this is not the job '%s' that is stored: the file %.500s has %s since "
                         "package %" PRIu64 " ran. --update runs again what depends on such files, "
                         "and --ignore-files keeps the results",
                         request->name, changed->path,
                         access(changed->path, F_OK) ? "gone" : "changed", report->index);
    const bool lost = !request->ignore_files && has_lost_output(history, report);
    history->lost_outputs += lost;
    if (!changed && !lost && request->update)
        remember(history, report);
    return 0;
}

static int read_results(struct history *history, struct session *session,
                        const struct request *request, inspan_error *error)
{
    struct flow flow;
    int code = flow_read(&flow, session, history->job.reference, true, WIRE__ACCESS__ACCESS_READ, 0,
                         error);
    for (const struct report *report; !code && (report = flow_await(&flow, error));)
        code = consider(history, request, report, error);
    flow_close(&flow);
    if (!error->code && history->lost_outputs && !request->update)
        session_say(session,
                    "inspan: warning: the --output of %" PRIu64 " finished package%s is gone; "
                    "--update writes it again",
                    history->lost_outputs, history->lost_outputs == 1 ? "" : "s");
    if (history->count)
        qsort(history->findings, history->count, sizeof *history->findings, compare);
    return error->code;
}

int history_read(struct history *history, struct session *session, const struct request *request,
                 inspan_error *error)
{
    char *store = job_store_path(session, request->name);
    int code = job_find(session, &request->where, store, &history->job, error);
    free(store);
    if (code)
        return code == INSPAN_ENOTFOUND ? 0 : code;
    const struct job *job = &history->job;
    if (!job->command || strcmp(job->spec->directory, session->here) != 0)
        return 0; /* the broker will name the change */
    history->replaced = request->update;
    if (request->update && !request->dry_run && state_is_active(job->status))
        return error_set(error, INSPAN_EBUSY,
                         "job %s is running: wait for it, or stop it with `inspan cancel %s`",
                         job->word, job->word);
    const bool needed = job_tally(job).done > 0 && (request->update || !request->ignore_files);
    return needed ? read_results(history, session, request, error) : 0;
}

const uint64_t *history_take(struct history *history, uint64_t index, struct bytes package)
{
    if (history->count == 0)
        return NULL;
    const struct finding wanted = {key_of(history, index, package)};
    size_t first = 0;
    for (size_t end = history->count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (compare(&history->findings[middle], &wanted) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    const size_t place = first < history->count ? first + history->findings[first].taken : first;
    if (place == history->count ||
        memcmp(&history->findings[place].key, &wanted.key, sizeof wanted.key) != 0)
        return NULL;
    history->findings[first].taken++;
    return &history->findings[place].index;
}

void history_fini(struct history *history)
{
    job_fini(&history->job);
    free(history->findings);
    *history = (struct history){0};
}
