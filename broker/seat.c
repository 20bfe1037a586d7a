/* The messages between the broker and a client about one job. Those for a job that has finished
 * are dropped: they crossed its last message. */
#include "broker/connection.h"

void seat_init(struct seat *seat, struct connection *connection, uint64_t handle,
               const struct seat_handler *handler)
{
    *seat = (struct seat){.handle = handle, .connection = connection, .handler = handler};
    HASH_ADD(hh, connection->seats, handle, sizeof seat->handle, seat);
}

static struct seat *seat_find(const struct connection *connection, uint64_t handle)
{
    struct seat *seat;
    HASH_FIND(hh, connection->seats, &handle, sizeof handle, seat);
    return seat && seat->handler->on_packages ? seat : NULL;
}

void seat_vacate(struct seat *seat)
{
    if (seat->connection)
        HASH_DEL(seat->connection->seats, seat);
    seat->connection = NULL;
}

static bool on_packages(struct seat *seat, const struct incoming *incoming)
{
    const Wire__Packages *packages = incoming->frame->packages;
    struct batch batch;
    if (seat->ended || packages->first < seat->next_index ||
        !incoming_batch(incoming, packages->first, packages->count, &batch))
        return false;
    seat->next_index = batch_end(&batch);
    const bool welcome = seat->handler->on_packages(seat, &batch, packages->carried);
    batch_release(&batch);
    return welcome;
}

static bool on_end(struct seat *seat, uint64_t count)
{
    if (seat->ended || count < seat->next_index)
        return false;
    seat->ended = true;
    seat->handler->on_end(seat, count);
    return true;
}

bool seats_on_frame(struct connection *connection, const struct incoming *incoming)
{
    const Wire__Frame *frame = incoming->frame;
    struct seat *seat;
    switch (frame->body_case) {
    case WIRE__FRAME__BODY_PACKAGES:
        return !(seat = seat_find(connection, frame->packages->job)) || on_packages(seat, incoming);
    case WIRE__FRAME__BODY_END:
        return !(seat = seat_find(connection, frame->end->job)) || on_end(seat, frame->end->count);
    case WIRE__FRAME__BODY_CONSUMED:
        if ((seat = seat_find(connection, frame->consumed->job)))
            seat->handler->on_consumed(seat, frame->consumed->bytes, frame->consumed->floor);
        return true;
    case WIRE__FRAME__BODY_PRINT_CREDIT:
        if ((seat = seat_find(connection, frame->print_credit->job)))
            seat->handler->on_print_taken(seat, frame->print_credit->bytes);
        return true;
    case WIRE__FRAME__BODY_CANCEL:
        if ((seat = seat_find(connection, frame->cancel->job)))
            seat->handler->on_cancel(seat);
        return true;
    default:
        return false;
    }
}

void seats_leave(struct connection *connection)
{
    while (connection->seats) {
        struct seat *seat = connection->seats;
        seat_vacate(seat);
        seat->handler->on_left(seat);
    }
}

static void send_to(const struct seat *seat, Wire__Frame *frame)
{
    if (seat->connection)
        link_send(seat->connection->link, frame);
}

void seat_send_window(struct seat *seat, uint64_t packages, uint64_t bytes)
{
    send_to(seat, FRAME(WINDOW, window,
                        MESSAGE(Window, window, .job = seat->handle, .packages = packages,
                                .bytes = bytes)));
}

void seat_send_packages(struct seat *seat, const struct batch *batch)
{
    Wire__Packages *packages = MESSAGE(Packages, packages, .job = seat->handle,
                                       .first = batch->first, .count = batch->count);
    if (seat->connection)
        link_send_batch(seat->connection->link, FRAME(PACKAGES, packages, packages), batch);
}

void seat_send_skipped(struct seat *seat, uint64_t first, uint32_t count)
{
    send_to(seat,
            FRAME(SKIPPED, skipped,
                  MESSAGE(Skipped, skipped, .job = seat->handle, .first = first, .count = count)));
}

void seat_send_results(struct seat *seat, const struct batch *batch)
{
    Wire__Results *results = MESSAGE(Results, results, .job = seat->handle, .first = batch->first,
                                     .count = batch->count);
    if (seat->connection)
        link_send_batch(seat->connection->link, FRAME(RESULTS, results, results), batch);
}

void seat_send_failure(struct seat *seat, Wire__Failure *failure)
{
    failure->job = seat->handle;
    send_to(seat, FRAME(FAILURE, failure, failure));
}

void seat_send_stored(struct seat *seat, uint64_t count)
{
    send_to(seat,
            FRAME(STORED, stored, MESSAGE(Stored, stored, .job = seat->handle, .count = count)));
}

size_t seat_send_printed(struct seat *seat, Wire__Printed *printed)
{
    printed->job = seat->handle;
    send_to(seat, FRAME(PRINTED, printed, printed));
    return seat->connection ? wire__printed__get_packed_size(printed) : 0;
}

void seat_finish(struct seat *seat, const inspan_error *error)
{
    send_to(seat, FRAME(FINISHED, finished,
                        MESSAGE(Finished, finished, .job = seat->handle, .code = error->code,
                                .message = (char *)error->message)));
    seat_vacate(seat);
}
