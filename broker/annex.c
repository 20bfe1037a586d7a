#include "broker/annex.h"

#include "common/log.h"

#include <stdlib.h>

static void annex_destroy(struct annex *annex, const char *why)
{
    struct broker *broker = annex->broker;
    if (broker->phase < BROKER_STOPPING)
        log_info("an island of %u workers has left: %s", annex->count, why);
    for (uint32_t i = 0; i < annex->count; i++)
        member_retire(annex->members[i]);
    link_close(annex->link);
    list_remove(&annex->node);
    free(annex->members);
    free(annex->allocation);
    free(annex);
}

static void dismiss(struct annex *annex, const char *why)
{
    link_say_bye(annex->link, 0, why);
    annex_destroy(annex, why);
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    struct annex *annex = user;
    const uint32_t via = incoming->frame->via;
    if (via > 0)
        return via <= annex->count && member_on_frame(annex->members[via - 1], incoming);
    link_send(annex->link, FRAME(HEARTBEAT, heartbeat, MESSAGE(Heartbeat, heartbeat)));
    return incoming->frame->body_case == WIRE__FRAME__BODY_HEARTBEAT;
}

static void on_close(void *user, const inspan_error *error)
{
    annex_destroy(user, error->message);
}

bool annex_open(struct broker *broker, struct link *link, const Wire__Island *island)
{
    static const struct link_handler handler = {on_frame, on_close};
    if (island->n_ranks != island->n_nodes || island->n_ranks > LIMIT_ISLAND_RANKS)
        return false;
    for (size_t i = 0; i < island->n_nodes; i++)
        if (island->nodes[i] > island->n_nodes || island->ranks[i] > island->n_ranks)
            return false;
    struct annex *annex = must_alloc(1, sizeof *annex);
    *annex = (struct annex){.broker = broker,
                            .link = link,
                            .members = must_alloc(island->n_ranks, sizeof(void *)),
                            .count = (uint32_t)island->n_ranks,
                            .allocation = must_strdup(island->allocation),
                            .idle_ms = island->idle_ms,
                            .busy_ns = clock_now_ns()};
    list_add(&broker->annexes, &annex->node);
    broker->elastic = true;
    link_listen(link, &handler, annex);
    link_send(link,
              FRAME(HELLO, hello,
                    MESSAGE(Hello, hello, .protocol = PROTOCOL_VERSION, .version = INSPAN_VERSION,
                            .silence_ms = broker->options.silence_ms)));

    uint64_t ends_ns = broker->options.ends_ns;
    if (island->left_ms) {
        const uint64_t own_ns = annex->busy_ns + MIN(island->left_ms, UINT32_MAX * 1000ULL) * MS_NS;
        ends_ns = ends_ns ? MIN(ends_ns, own_ns) : own_ns;
    }
    const uint32_t first_node = broker->node_count;
    for (uint32_t i = 0; i < annex->count; i++)
        annex->members[i] =
            member_create(broker, must(link_branch(link, i + 1)), (int)island->ranks[i],
                          first_node + island->nodes[i], annex, ends_ns);
    log_info("an island of %u workers has joined", annex->count);
    return true;
}

static bool has_worked(struct annex *annex)
{
    const uint64_t before = annex->done;
    bool busy = false;
    annex->done = 0;
    for (uint32_t i = 0; i < annex->count; i++) {
        const struct worker *worker = member_worker(annex->members[i]);
        if (!worker)
            continue;
        annex->done += worker->done;
        LIST_EACH (struct share, share, &worker->shares, in_worker)
            busy |= share->outstanding > 0 || share->ready < share->lanes;
    }
    return busy || annex->done != before;
}

void annexes_beat(struct broker *broker)
{
    const uint64_t now_ns = clock_now_ns();
    LIST_EACH (struct annex, annex, &broker->annexes, node) {
        if (annex->idle_ms && has_worked(annex))
            annex->busy_ns = now_ns;
        if (watch_beat(&annex->watch, annex->link) >= BEATS_PER_SILENCE)
            annex_destroy(annex, "it does not answer");
        else if (annex->idle_ms && (now_ns - annex->busy_ns) / MS_NS >= annex->idle_ms)
            dismiss(annex, "it has no work");
    }
}

void annexes_dismiss(struct broker *broker)
{
    LIST_EACH (struct annex, annex, &broker->annexes, node)
        dismiss(annex, "the cluster was stopped");
}
