/* Two ends of a link, each with a hub and so with shared memory of its own. */
#include "transport/carrier.h"

#include "common/clock.h"
#include "tests/unit/chance.h"

#define HELD 8
#define DEADLINE_NS (60 * SECOND_NS)

struct end {
    struct hub *hub;
    struct link *link;
    uint64_t sent, received, borrowed;
    struct held {
        struct slice bytes;
        uint64_t index;
    } held[HELD]; /* some of what it has received */
    inspan_error closed;
};

static uv_loop_t loop;
static struct end ends[2];

#define RUN_UNTIL(condition)                                                                       \
    for (const uint64_t start_ns = clock_now_ns(); !(condition); uv_run(&loop, UV_RUN_NOWAIT))     \
    assert_true(clock_now_ns() - start_ns < DEADLINE_NS)

/* What is held must not have changed meanwhile. */
static void let_go(struct held *held)
{
    assert_bytes(held->bytes.data, held->bytes.size, held->index);
    slice_release(&held->bytes);
}

static void let_all_go(struct end *end)
{
    for (int i = 0; i < HELD; i++)
        let_go(&end->held[i]);
}

static bool on_frame(void *user, const struct incoming *incoming)
{
    struct end *end = user;
    if (incoming->frame->body_case != WIRE__FRAME__BODY_RESULTS)
        return false;
    const Wire__Results *results = incoming->frame->results;
    assert_int_equal(results->job, end->received++);
    assert_int_equal(results->count, incoming->attachments[0].size);
    end->borrowed += results->count && incoming->frame->attachments[0]->memory;
    struct held *held = &end->held[below(HELD)];
    let_go(held);
    *held = (struct held){slice_ref(&incoming->attachments[0]), results->first};
    return true;
}

static void on_close(void *user, const inspan_error *error)
{
    struct end *end = user;
    assert_int_equal(end->closed.code, 0);
    end->closed = *error;
    end->link = NULL;
}

static void send_bytes(struct end *end, const struct slice *bytes, uint64_t index)
{
    Wire__Results *results =
        MESSAGE(Results, results, .job = end->sent++, .first = index, .count = bytes->size);
    link_send_slice(end->link, FRAME(RESULTS, results, results), bytes);
}

static struct slice send_new(struct end *end, size_t size, bool shared)
{
    const struct slice bytes = shared ? hub_alloc(end->hub, size) : slice_alloc(size);
    const uint64_t index = below(UINT32_MAX);
    fill_bytes(bytes.data, size, index);
    send_bytes(end, &bytes, index);
    return bytes;
}

static bool all_arrived(void)
{
    return ends[0].received == ends[1].sent && ends[1].received == ends[0].sent;
}

static int open_ends(void **state)
{
    static const struct link_handler handler = {on_frame, on_close};
    inspan_error error;
    int fd;
    uv_loop_init(&loop);
    ends[0] = ends[1] = (struct end){0};
    assert_int_equal(hub_create(&loop, &ends[0].hub, &error), 0);
    assert_int_equal(hub_create(&loop, &ends[1].hub, &error), 0);
    assert_int_equal(link_open_pair(ends[0].hub, &ends[0].link, &fd, &error), 0);
    assert_int_equal(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    assert_int_equal(link_open(ends[1].hub, (struct channel){.fd = fd}, &ends[1].link, &error), 0);
    link_listen(ends[0].link, &handler, &ends[0]);
    link_listen(ends[1].link, &handler, &ends[1]);
    RUN_UNTIL(link_shares_memory(ends[0].link) && link_shares_memory(ends[1].link));
    return 0;
}

static int close_ends(void **state)
{
    for (int i = 0; i < 2; i++) {
        let_all_go(&ends[i]);
        link_close(ends[i].link);
        hub_close(ends[i].hub);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    return uv_loop_close(&loop);
}

/* Sizes lie around those at which copying gives way to lending, and to segments of their own. */
static void test_frames_come_in_order_and_held_bytes_stay(void **state)
{
    static const size_t sizes[] = {1, 100, HUB_SHARE_BYTES, 8 * KIB, 64 * KIB, 200 * KIB};
    for (int step = 0; step < 3000; step++) {
        struct end *end = &ends[below(2)];
        const struct held *held = &end->held[below(HELD)];
        if (below(4) == 0) {
            send_bytes(end, &held->bytes, held->index);
        } else {
            const size_t size = sizes[below(COUNT_OF(sizes))] - 1 + below(3);
            struct slice bytes = send_new(end, size, below(4) > 0);
            slice_release(&bytes);
        }
        if (below(5) == 0)
            uv_run(&loop, UV_RUN_NOWAIT);
    }
    RUN_UNTIL(all_arrived());
    assert_in_range(ends[0].borrowed, 1, ends[0].received - 1);
}

static void test_a_loan_is_repaid_on_a_quiet_link(void **state)
{
    struct slice bytes = send_new(&ends[0], MIB, true);
    RUN_UNTIL(all_arrived());
    assert_int_equal(ends[1].borrowed, 1);
    assert_int_equal(bytes.blob->references, 2);
    let_all_go(&ends[1]);
    RUN_UNTIL(bytes.blob->references == 1);
    slice_release(&bytes);
}

static void test_a_loan_outlives_its_link(void **state)
{
    struct slice bytes = send_new(&ends[0], MIB, true);
    slice_release(&bytes);
    RUN_UNTIL(all_arrived());
    link_close(ends[0].link);
    ends[0].link = NULL;
    RUN_UNTIL(ends[1].closed.code);
    assert_int_equal(ends[1].closed.code, INSPAN_ENOCLUSTER);
    bytes = hub_alloc(ends[0].hub, MIB);
    memset(bytes.data, 0, bytes.size);
    let_all_go(&ends[1]);
    slice_release(&bytes);
}

static void test_repaying_what_was_not_lent_ends_the_link(void **state)
{
    Wire__Frame frame = WIRE__FRAME__INIT;
    frame.released = &(uint64_t){5};
    frame.n_released = 1;
    struct slice message = message_pack(&frame.base);
    const uint32_t length = htole32(message.size);
    link_feed(ends[1].link, (const uint8_t *)&length, sizeof length);
    link_feed(ends[1].link, message.data, message.size);
    slice_release(&message);
    RUN_UNTIL(ends[0].closed.code);
    assert_int_equal(ends[1].closed.code, INSPAN_EPROTOCOL);
}

#define LINK_TEST(test) cmocka_unit_test_setup_teardown(test, open_ends, close_ends)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINK_TEST(test_frames_come_in_order_and_held_bytes_stay),
        LINK_TEST(test_a_loan_is_repaid_on_a_quiet_link),
        LINK_TEST(test_a_loan_outlives_its_link),
        LINK_TEST(test_repaying_what_was_not_lent_ends_the_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
