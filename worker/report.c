/* What a stake tells the broker. Results of its lanes wait a moment for each other, and neighbours
 * leave as one batch, so that the broker's work grows with nodes and not with cores. */
#include "worker/state.h"

#include "common/alloc.h"

/* Larger pieces are not worth a copy. */
#define JOIN_BYTES (16 * KIB)
#define JOIN_PIECES 256

static void send_results(struct stake *stake, const struct batch *batch)
{
    const double part = (double)batch->count / (double)stake->outbox_count;
    Wire__Results *results =
        MESSAGE(Results, results, .share = stake->id, .first = batch->first, .count = batch->count,
                .busy_ns = (uint64_t)(part * (double)stake->outbox_busy_ns));
    link_send_batch(stake->worker->link, FRAME(RESULTS, results, results), batch);
}

/* Borrows the pieces at the front of the outbox that can be joined; at least one. */
static size_t front_pieces(const struct stake *stake, struct batch pieces[JOIN_PIECES])
{
    size_t count = 0, items = 0;
    LIST_EACH (struct range, range, &stake->outbox, node) {
        const struct batch *piece = &range->batch;
        items += piece->count;
        if (count > 0 && (count == JOIN_PIECES || piece->first != batch_end(&pieces[count - 1]) ||
                          batch_weight(piece) > JOIN_BYTES || items > LIMIT_BATCH_COUNT ||
                          batch_weight(&pieces[0]) > JOIN_BYTES))
            break;
        pieces[count++] = *piece;
    }
    return count;
}

void report_flush(struct stake *stake)
{
    while (!list_empty(&stake->outbox)) {
        struct batch pieces[JOIN_PIECES], joined;
        size_t count = front_pieces(stake, pieces);
        if (count > 1 && batch_join(pieces, count, &joined)) {
            send_results(stake, &joined);
            batch_release(&joined);
        } else {
            send_results(stake, &RANGES_FRONT(&stake->outbox)->batch);
            count = 1;
        }
        while (count-- > 0)
            range_destroy(RANGES_FRONT(&stake->outbox));
    }
    stake->outbox_pieces = 0;
    stake->outbox_count = stake->outbox_busy_ns = 0;
    list_remove(&stake->send_outbox.node);
}

static void on_waited(struct chore *chore)
{
    report_flush(CONTAINER_OF(chore, struct stake, send_outbox));
}

void report_init(struct stake *stake)
{
    list_init(&stake->outbox);
    stake->send_outbox.run = on_waited;
}

void report_fini(struct stake *stake)
{
    ranges_clear(&stake->outbox);
    list_remove(&stake->send_outbox.node);
}

void report_results(struct stake *stake, struct batch results, uint64_t busy_ns)
{
    stake->outbox_pieces++;
    stake->outbox_count += results.count;
    stake->outbox_busy_ns += busy_ns;
    ranges_insert(&stake->outbox, must(range_create(results)));
    hub_defer_lazily(stake->worker->hub, &stake->send_outbox);
}

void report_failure(struct stake *stake, Wire__Failure *failure)
{
    report_flush(stake);
    failure->share = stake->id;
    link_send(stake->worker->link, FRAME(FAILURE, failure, failure));
}

void report_returned(struct stake *stake, const struct batch *packages, bool late)
{
    report_flush(stake);
    link_send(stake->worker->link,
              FRAME(RETURNED, returned,
                    MESSAGE(Returned, returned, .share = stake->id, .first = packages->first,
                            .count = packages->count, .late = late)));
}

void report_lanes(struct stake *stake, const char *fault, uint32_t most)
{
    uint32_t held = 0, ready = 0;
    LIST_EACH (struct lane, lane, &stake->lanes, node) {
        held++;
        ready += lane->state == LANE_READY;
    }
    if (!fault && stake->reported.serial == stake->serial && stake->reported.held == held &&
        stake->reported.ready == ready)
        return;
    stake->reported.serial = stake->serial;
    stake->reported.held = held;
    stake->reported.ready = ready;
    report_flush(stake);
    link_send(stake->worker->link,
              FRAME(LANES, lanes,
                    MESSAGE(Lanes, lanes, .share = stake->id, .serial = stake->serial, .held = held,
                            .ready = ready, .startup_ns = stake->startup_ns, .fault = (char *)fault,
                            .most = most)));
}
