/* An attached job: a seat joined straight to an order. It lives as long as its client, which holds
 * the unanswered packages. */
#include "broker/connection.h"
#include "broker/order.h"

#include <stdlib.h>

struct attached {
    struct seat seat;
    struct order *order;
};

static struct order *order_of(struct seat *seat)
{
    return CONTAINER_OF(seat, struct attached, seat)->order;
}

static bool on_packages(struct seat *seat, const struct batch *packages, uint64_t carried)
{
    struct order *order = order_of(seat);
    const struct job *job = order_job(order);
    if (job->package_bytes > job->window_bytes + CREDIT_SLACK_BYTES)
        return false;
    order->submitted += packages->count;
    order_add(order, packages);
    return true;
}

static void on_end(struct seat *seat, uint64_t count)
{
    order_of(seat)->spec->total = count;
    order_end_input(order_of(seat));
}

static void on_consumed(struct seat *seat, uint64_t bytes, uint64_t floor)
{
    order_consumed(order_of(seat), bytes, floor);
}

static void on_print_taken(struct seat *seat, uint64_t bytes)
{
    order_print_taken(order_of(seat), bytes);
}

static void on_cancel(struct seat *seat)
{
    order_abort(order_of(seat), INSPAN_ECANCELLED, "the job was cancelled");
}

static void on_left(struct seat *seat)
{
    order_print_taken(order_of(seat), UINT64_MAX);
    order_abort(order_of(seat), INSPAN_ECANCELLED, "its client has gone");
}

static void on_window(void *owner, uint64_t packages, uint64_t bytes)
{
    seat_send_window(owner, packages, bytes);
}

static void on_results(void *owner, const struct batch *results)
{
    order_of(owner)->done += results->count;
    seat_send_results(owner, results);
}

static void on_failure(void *owner, Wire__Failure *failure)
{
    order_of(owner)->failed++;
    seat_send_failure(owner, failure);
}

static size_t on_printed(void *owner, Wire__Printed *printed)
{
    return seat_send_printed(owner, printed);
}

static void on_finished(void *owner, const inspan_error *error)
{
    seat_finish(owner, error);
    free(CONTAINER_OF(owner, struct attached, seat));
}

void attached_open(struct connection *connection, const Wire__Job *spec, const struct slice *shared)
{
    static const struct seat_handler seat_handler = {on_packages,    on_end,    on_consumed,
                                                     on_print_taken, on_cancel, on_left};
    static const struct order_handler order_handler = {on_window, on_results, on_failure,
                                                       on_printed, on_finished};
    struct attached *attached = must_alloc(1, sizeof *attached);
    seat_init(&attached->seat, connection, spec->handle, &seat_handler);
    attached->order =
        order_create(connection->broker, spec, shared, &order_handler, &attached->seat);
    attached->order->done = spec->done;
    attached->order->failed = spec->failed;
    attached->order->submitted = spec->done + spec->failed;
}
