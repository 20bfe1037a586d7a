/* A link's life, and its outgoing side: frames become a queue of segments. Messages and small
 * attachments are copied into the last segment; a large attachment is lent, or is a segment. */
#include "transport/carrier.h"

#include "common/error.h"

#include <stdlib.h>

#define SEGMENT_BYTES (16 * KIB)

struct segment {
    struct list node;
    struct slice bytes;
    size_t room; /* after the bytes */
};

static void segment_destroy(struct segment *segment)
{
    list_remove(&segment->node);
    slice_release(&segment->bytes);
    free(segment);
}

/* Takes `bytes` over. */
static struct segment *add_segment(struct link *link, struct slice bytes)
{
    struct segment *segment = bytes.blob ? calloc(1, sizeof *segment) : NULL;
    if (!segment) {
        slice_release(&bytes);
        link->out_of_memory = true;
        return NULL;
    }
    segment->bytes = bytes;
    list_add(&link->segments, &segment->node);
    return segment;
}

static uint8_t *reserve(struct link *link, size_t size)
{
    struct segment *last = LIST_BACK(&link->segments, struct segment, node);
    if (!last || last->room < size) {
        if (!(last = add_segment(link, slice_alloc(MAX(size, SEGMENT_BYTES)))))
            return NULL;
        last->room = last->bytes.size;
        last->bytes.size = 0;
    }
    last->room -= size;
    last->bytes.size += size;
    link->backlog += size;
    return last->bytes.data + last->bytes.size - size;
}

static void queue_message(struct link *link, const Wire__Frame *frame)
{
    const size_t size = wire__frame__get_packed_size(frame);
    const uint32_t length = htole32((uint32_t)size);
    uint8_t *out = reserve(link, sizeof length + size);
    if (!out)
        return;
    memcpy(out, &length, sizeof length);
    wire__frame__pack(frame, out + sizeof length);
}

static void queue_bytes(struct link *link, const struct slice *bytes)
{
    if (bytes->size >= SEGMENT_BYTES / 2) {
        if (add_segment(link, slice_ref(bytes)))
            link->backlog += bytes->size;
    } else if (bytes->size > 0) {
        uint8_t *out = reserve(link, bytes->size);
        if (out)
            memcpy(out, bytes->data, bytes->size);
    }
}

static void send_frame(struct link *link, Wire__Frame *frame, const struct slice *slices,
                       size_t count)
{
    Wire__Frame whole = *frame;
    if (link->trunk) {
        whole.via = link->via;
        link = link->trunk;
    }
    if (link->closed || link->out_of_memory)
        return;
    Wire__Attachment attachments[FRAME_ATTACHMENTS], *pointers[FRAME_ATTACHMENTS];
    Wire__Memory memories[FRAME_ATTACHMENTS];
    while (count > 0 && slices[count - 1].size == 0)
        count--;
    for (size_t i = 0; i < count; i++) {
        attachments[i] = *MESSAGE(Attachment, attachment, .size = slices[i].size);
        pointers[i] = &attachments[i];
        if (link->lending && slices[i].size >= HUB_SHARE_BYTES && slices[i].blob->block &&
            loans_lend(link->loans, &slices[i], &attachments[i].loan)) {
            memories[i] = memory_describe(&slices[i]);
            attachments[i].memory = &memories[i];
        }
    }
    whole.attachments = pointers;
    whole.n_attachments = count;
    loans_repay(link->loans, &whole);
    queue_message(link, &whole);
    for (size_t i = 0; i < count; i++)
        if (!attachments[i].memory)
            queue_bytes(link, &slices[i]);
    hub_defer_flush(link->hub, &link->flush);
}

void link_send(struct link *link, Wire__Frame *frame)
{
    send_frame(link, frame, NULL, 0);
}

void link_send_slice(struct link *link, Wire__Frame *frame, const struct slice *attachment)
{
    send_frame(link, frame, attachment, 1);
}

void link_send_batch(struct link *link, Wire__Frame *frame, const struct batch *batch)
{
    send_frame(link, frame, (const struct slice[]){batch->data, batch->offsets}, 2);
}

int link_gather(const struct link *link, struct iovec *parts, int most)
{
    int count = 0;
    LIST_EACH (struct segment, segment, &link->segments, node) {
        if (count == most)
            break;
        parts[count++] = (struct iovec){segment->bytes.data, segment->bytes.size};
    }
    return count;
}

void link_advance(struct link *link, size_t written)
{
    link->backlog -= written;
    link->written += written;
    LIST_EACH (struct segment, segment, &link->segments, node) {
        if (written < segment->bytes.size) {
            segment->bytes.data += written;
            segment->bytes.size -= written;
            break;
        }
        written -= segment->bytes.size;
        segment_destroy(segment);
    }
}

struct slice link_take(struct link *link, size_t most)
{
    const struct slice *front = &LIST_FRONT(&link->segments, struct segment, node)->bytes;
    const struct slice taken = slice_part(front, 0, MIN(most, front->size));
    link_advance(link, taken.size);
    return taken;
}

void link_flush(struct link *link)
{
    list_remove(&link->flush.node);
    if (link->out_of_memory)
        link_fail(link, &(inspan_error){INSPAN_ENOMEM, "out of memory"});
    else if (!link->closed)
        link->carrier->flush(link);
}

void link_drain(struct link *link)
{
    if (!link->closed && link->carrier->drain)
        link->carrier->drain(link);
}

static void on_flush(struct chore *chore)
{
    link_flush(CONTAINER_OF(chore, struct link, flush));
}

/* No frame came by for the releases to ride on. */
static void on_repay(struct chore *chore)
{
    link_send(CONTAINER_OF(chore, struct link, repay), &(Wire__Frame)WIRE__FRAME__INIT);
}

bool link_init(struct link *link, struct hub *hub, const struct carrier *carrier, bool local)
{
    *link = (struct link){
        .hub = hub,
        .carrier = carrier,
        .local = local,
        .flush.run = on_flush,
        .repay.run = on_repay,
    };
    list_init(&link->segments);
    link_input_reset(link);
    link->loans = loans_create(hub, &link->repay);
    return link->loans != NULL;
}

void link_listen(struct link *link, const struct link_handler *handler, void *user)
{
    const bool first = !link->handler;
    link->handler = handler;
    link->user = user;
    if (first && link->local) {
        Wire__Memory offer = arena_describe(link->hub->arena);
        link_send(link, MESSAGE(Frame, frame, .offer = &offer));
    }
}

static bool ignore_frame(void *user, const struct incoming *incoming)
{
    return true;
}

static void ignore_close(void *user, const inspan_error *error)
{
}

void link_ignore(struct link *link)
{
    static const struct link_handler deaf = {ignore_frame, ignore_close};
    link->handler = &deaf;
}

size_t link_backlog(const struct link *link)
{
    return link->backlog;
}

/* Buffers take a little from a link whose peer is dead, but not megabytes. */
unsigned watch_beat(struct watch *watch, const struct link *link)
{
    const uint64_t pulse = link->received + link->written / (8 * MIB);
    *watch = (struct watch){pulse, pulse == watch->pulse ? watch->silent_beats + 1 : 0};
    return watch->silent_beats;
}

struct link *link_branch(struct link *trunk, uint32_t via)
{
    struct link *branch = malloc(sizeof *branch);
    if (branch)
        *branch = (struct link){.trunk = trunk, .via = via};
    return branch;
}

bool link_shares_memory(const struct link *link)
{
    return link->lending;
}

void link_close(struct link *link)
{
    if (!link || link->closed)
        return;
    link->closed = true;
    loans_close(link->loans);
    list_remove(&link->flush.node);
    list_remove(&link->repay.node);
    if (!link->parting)
        link_advance(link, link->backlog);
    link->carrier->close(link);
}

void link_say_bye(struct link *link, int code, const char *message)
{
    link_send(link, FRAME(BYE, bye, MESSAGE(Bye, bye, .code = code, .message = (char *)message)));
    link->parting = true;
    link_close(link);
}

void link_fail(struct link *link, const inspan_error *error)
{
    if (link->closed)
        return;
    link_close(link);
    link->handler->on_close(link->user, error);
}
