/* A link's incoming side: bytes become frames. Every size is checked before memory is taken. */
#include "transport/carrier.h"

#include "common/error.h"

#include <errno.h>

static void expect(struct link *link, enum link_reading reading, void *target, size_t size)
{
    link->reading = reading;
    link->target = target;
    link->wanted = size;
}

void link_input_reset(struct link *link)
{
    slice_release(&link->message);
    message_free(link->frame);
    link->frame = NULL;
    for (size_t i = 0; i < FRAME_ATTACHMENTS; i++)
        slice_release(&link->incoming.attachments[i]);
    link->attachment = 0;
    expect(link, READING_LENGTH, &link->length, sizeof link->length);
}

static int deliver(struct link *link, inspan_error *error)
{
    const Wire__Frame__BodyCase kind = link->frame->body_case;
    link->incoming.frame = link->frame;
    const bool welcome = kind == WIRE__FRAME__BODY__NOT_SET ||
                         (link->orphaned && kind != WIRE__FRAME__BODY_BYE) ||
                         link->handler->on_frame(link->user, &link->incoming);
    link_input_reset(link);
    if (welcome)
        return 0;
    return error_set(error, INSPAN_EPROTOCOL, "the peer sent an unexpected or malformed %s",
                     protobuf_c_message_descriptor_get_field(&wire__frame__descriptor, kind)->name);
}

/* The last frames of a peer that has ended may name memory that went with it. */
static int borrow(struct link *link, const Wire__Attachment *attachment, struct slice *slice,
                  inspan_error *error)
{
    errno = 0;
    if (link->orphaned || (*slice = loans_borrow(link->loans, attachment)).blob)
        return 0;
    const int number = errno;
    link->orphaned = loans_peer_has_gone(link->loans, attachment);
    errno = number;
    if (!link->orphaned && number != 0)
        return error_system(error, "cannot map the peer's shared memory");
    return link->orphaned
               ? 0
               : error_set(error, INSPAN_EPROTOCOL, "the peer named memory that it does not have");
}

/* Goes on to the next attachment that follows in the stream, or delivers the frame. */
static int next_attachment(struct link *link, inspan_error *error)
{
    while (link->attachment < link->frame->n_attachments) {
        const Wire__Attachment *attachment = link->frame->attachments[link->attachment];
        struct slice *slice = &link->incoming.attachments[link->attachment++];
        if (attachment->size > LIMIT_ATTACHMENT_BYTES)
            return error_set(error, INSPAN_ELIMIT,
                             "the peer announced %llu bytes of data, and the limit is %zu",
                             (unsigned long long)attachment->size, LIMIT_ATTACHMENT_BYTES);
        if (attachment->size == 0)
            continue;
        if (attachment->memory) {
            const int code = borrow(link, attachment, slice, error);
            if (code != 0)
                return code;
            continue;
        }
        if (!(*slice = hub_alloc(link->hub, attachment->size)).blob)
            return error_no_memory(error);
        expect(link, READING_ATTACHMENT, slice->data, slice->size);
        return 0;
    }
    return deliver(link, error);
}

static bool handle_loans(struct link *link, const Wire__Frame *frame)
{
    for (size_t i = 0; i < frame->n_released; i++)
        if (!loans_take_back(link->loans, frame->released[i]))
            return false;
    if (frame->offer && link->local && loans_accept_offer(link->loans, frame->offer))
        link_send(link, MESSAGE(Frame, frame, .offer_accepted = true));
    if (frame->offer_accepted && loans_can_watch_peer(link->loans))
        link->lending = true;
    return true;
}

static int take_message(struct link *link, const uint8_t *data, size_t size, inspan_error *error)
{
    link->frame = wire__frame__unpack(NULL, size, data);
    if (!link->frame || link->frame->n_attachments > FRAME_ATTACHMENTS ||
        !handle_loans(link, link->frame))
        return error_set(error, INSPAN_EPROTOCOL, "the peer sent a malformed frame");
    return next_attachment(link, error);
}

static int take_length(struct link *link, inspan_error *error)
{
    const size_t size = le32toh(link->length);
    if (size > LIMIT_MESSAGE_BYTES)
        return error_set(error, INSPAN_ELIMIT,
                         "the peer announced a message of %zu bytes, and the limit is %zu", size,
                         LIMIT_MESSAGE_BYTES);
    if (size == 0) {
        link_input_reset(link);
        return 0;
    }
    if (!(link->message = slice_alloc(size)).blob)
        return error_no_memory(error);
    expect(link, READING_MESSAGE, link->message.data, size);
    return 0;
}

void link_filled(struct link *link, size_t size)
{
    link->target += size;
    link->wanted -= size;
    link->received += size;
    if (link->wanted > 0 || link->closed)
        return;
    inspan_error error;
    int code;
    if (link->reading == READING_LENGTH)
        code = take_length(link, &error);
    else if (link->reading == READING_MESSAGE)
        code = take_message(link, link->message.data, link->message.size, &error);
    else
        code = next_attachment(link, &error);
    if (code != 0)
        link_fail(link, &error);
}

void link_feed(struct link *link, const uint8_t *data, size_t size)
{
    while (size > 0 && !link->closed) {
        const size_t part = MIN(size, link->wanted);
        memcpy(link->target, data, part);
        data += part;
        size -= part;
        link_filled(link, part);
    }
}
