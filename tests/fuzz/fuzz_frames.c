/* Bytes into a link. In random pieces they must give the same frames, and the same end, as whole.
 * The first byte seeds the pieces, and its lowest bit says whether the peer is on this host. */
#include "tests/fuzz/rig.h"
#include "transport/carrier.h"

#include <stdlib.h>

static void on_flush(struct link *link)
{
    link_advance(link, link->backlog);
}

static void on_carrier_close(struct link *link)
{
}

static void digest_batch(uint64_t *digest, const struct incoming *incoming)
{
    const Wire__Packages *packages = incoming->frame->packages;
    struct batch batch;
    if (!incoming_batch(incoming, packages->first, packages->count, &batch))
        return;
    struct batch front = batch_take(&batch, batch.count / 2);
    for (struct batch_reader reader = batch_read(&batch); reader.position < MIN(batch.count, 64);) {
        size_t size;
        const uint8_t *item = batch_next(&reader, &size);
        *digest = rig_digest(*digest, item, size);
    }
    batch_release(&front);
    batch_release(&batch);
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    uint64_t *digest = user;
    struct slice packed = message_pack(&incoming->frame->base);
    *digest = rig_digest(*digest, packed.data, packed.size);
    slice_release(&packed);
    for (size_t i = 0; i < FRAME_ATTACHMENTS; i++)
        *digest = rig_digest(*digest, incoming->attachments[i].data, incoming->attachments[i].size);
    if (incoming->frame->body_case == WIRE__FRAME__BODY_PACKAGES)
        digest_batch(digest, incoming);
    return incoming->frame->body_case != WIRE__FRAME__BODY_BYE;
}

static void on_close(void *user, const inspan_error *error)
{
    REQUIRE(error->code < 0);
    *(uint64_t *)user = rig_digest(*(uint64_t *)user, error->message, strlen(error->message));
}

static uint64_t feed(struct rig *rig, const uint8_t *data, size_t size, bool in_pieces)
{
    static const struct carrier carrier = {on_flush, NULL, on_carrier_close};
    static const struct link_handler handler = {on_frame, on_close};
    unsigned seed = data[0];
    uint64_t digest = 0;
    struct link link;
    REQUIRE(link_init(&link, rig->hub, &carrier, seed & 1));
    link_listen(&link, &handler, &digest);
    for (size_t at = 1, piece; at < size; at += piece) {
        piece = in_pieces ? 1 + (size_t)rand_r(&seed) % (1 + data[0] / 2) : size;
        link_feed(&link, data + at, MIN(piece, size - at));
    }
    hub_settle(rig->hub);
    link_close(&link);
    link_input_reset(&link);
    return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct rig rig = {0};
    rig_init(&rig);
    REQUIRE(feed(&rig, data, size, false) == feed(&rig, data, size, true));
    rig_fini(&rig);
    return 0;
}
