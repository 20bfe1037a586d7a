/* A listener and its clients on one loop. Every connection goes to a socket that the test made. */
#include "tests/unit/sandbox.h"

#include "common/claim.h"
#include "common/clock.h"
#include "proto/limits.h"
#include "transport/dial.h"
#include "transport/endpoint.h"
#include "transport/listener.h"

#include <openssl/ssl.h>

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

#define DOOR_TEST(test) cmocka_unit_test_setup_teardown(test, open_bed, close_bed)
#define RUN_UNTIL(condition)                                                                       \
    for (const uint64_t began_ns = clock_now_ns(); !(condition);)                                  \
    turn(began_ns)

static struct bed {
    uv_loop_t loop;
    struct claim *claim;
    struct listener *listener;
    struct address address;
    struct channel client, server;
    unsigned admitted;
    bool dialled;
    inspan_error error;
} bed;

static void turn(uint64_t began_ns)
{
    assert_true(clock_now_ns() - began_ns < 30 * SECOND_NS);
    poll(&(struct pollfd){.fd = uv_backend_fd(&bed.loop), .events = POLLIN}, 1, 1);
    uv_run(&bed.loop, UV_RUN_NOWAIT);
}

static void on_channel(void *user, struct channel channel)
{
    channel_close(&bed.server);
    bed.server = channel;
    bed.admitted++;
}

static void on_dialled(void *user, struct channel channel, const inspan_error *error)
{
    bed.dialled = true;
    bed.error = error ? *error : (inspan_error){0};
    if (!error)
        bed.client = channel;
}

static void publish(void)
{
    assert_int_equal(directory_write_address(sandbox, &bed.address, NULL), 0);
}

static void listen_with(bool tcp)
{
    const struct listener_options options = {
        .directory = sandbox, .tcp = tcp, .on_channel = on_channel};
    listener_close(bed.listener);
    assert_int_equal(listener_open(&bed.loop, &options, &bed.listener, &bed.address, NULL), 0);
    assert_int_equal(bed.address.ip_count > 0, tcp);
    snprintf(bed.address.ips[0], sizeof *bed.address.ips, "127.0.0.1");
    bed.address.ip_count = tcp;
    publish();
}

static int open_bed(void **state)
{
    bed = (struct bed){.client.fd = -1, .server.fd = -1};
    if (sandbox_enter(state) != 0 || uv_loop_init(&bed.loop) != 0 ||
        claim_take(sandbox, "broker", false, &bed.claim, NULL) != 0)
        return -1;
    listen_with(true);
    return 0;
}

static int close_bed(void **state)
{
    channel_close(&bed.client);
    channel_close(&bed.server);
    listener_close(bed.listener);
    claim_release(bed.claim);
    uv_run(&bed.loop, UV_RUN_DEFAULT);
    return uv_loop_close(&bed.loop) || sandbox_leave(state);
}

/* From another host the Unix socket cannot be found. */
static void go_remote(void)
{
    bed.address.socket[0] = 'x';
    publish();
}

static struct dial *start_dial(void)
{
    struct dial *dial = NULL;
    channel_close(&bed.client);
    bed.dialled = false;
    assert_int_equal(dial_start(&bed.loop, sandbox, on_dialled, NULL, &dial, NULL), 0);
    assert_false(bed.dialled);
    return dial;
}

static int dial(void)
{
    start_dial();
    RUN_UNTIL(bed.dialled);
    return bed.error.code;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

/* The greeting leaves before the listener has seen the end of the handshake. */
static void assert_owner_gets_in(void)
{
    const unsigned before = bed.admitted;
    assert_int_equal(dial(), 0);
    assert_int_equal(channel_write(&bed.client, &(struct iovec){"hello", 6}, 1, NULL), 6);
    RUN_UNTIL(bed.admitted > before && is_readable(bed.server.fd));
    char heard[16];
    assert_int_equal(channel_read(&bed.server, heard, sizeof heard, NULL), 6);
    assert_string_equal(heard, "hello");
    assert_int_equal(bed.admitted, before + 1);
}

static int connect_tcp(void)
{
    struct sockaddr_in to;
    uv_ip4_addr("127.0.0.1", bed.address.port, &to);
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&to, sizeof to), 0);
    return fd;
}

static int connect_unix(void)
{
    struct sockaddr_un to;
    const socklen_t size = endpoint_name(&to, bed.address.socket);
    const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&to, size), 0);
    return fd;
}

static bool was_closed(int fd)
{
    char ignored[256];
    const ssize_t got = recv(fd, ignored, sizeof ignored, MSG_DONTWAIT);
    return got == 0 || (got < 0 && errno != EAGAIN);
}

/* A TCP socket on `ip`, at the advertised port; if that is 0, at one that it then advertises. */
static int bind_mock(const char *ip)
{
    struct sockaddr_in name;
    socklen_t size = sizeof name;
    uv_ip4_addr(ip, bed.address.port, &name);
    const int fd = endpoint_open(AF_INET);
    assert_int_equal(bind(fd, (struct sockaddr *)&name, size), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&name, &size), 0);
    bed.address.port = ntohs(name.sin_port);
    return fd;
}

static int listen_as_mock(void)
{
    bed.address.port = 0;
    const int fd = bind_mock("127.0.0.1");
    assert_int_equal(listen(fd, 1), 0);
    go_remote();
    return fd;
}

static void a_local_client_needs_no_port_or_key(void **state)
{
    listen_with(false);
    assert_int_equal(bed.address.port, 0);
    assert_int_equal(unlink("key"), 0);
    assert_owner_gets_in();
    assert_null(bed.client.tls);
    assert_true(fcntl(bed.client.fd, F_GETFD) & fcntl(bed.server.fd, F_GETFD) & FD_CLOEXEC);
}

static void a_wrong_or_missing_key_is_denied(void **state)
{
    go_remote();
    assert_int_equal(rename("key", "right"), 0);
    assert_int_equal(dial(), INSPAN_EDENIED);
    put_file("key", "0123456789abcdef0123456789abcdef", 0600);
    assert_int_equal(dial(), INSPAN_EDENIED);
    assert_int_equal(bed.admitted, 0);
    assert_int_equal(rename("right", "key"), 0);
    assert_owner_gets_in();
    assert_string_equal(SSL_get_cipher_name(bed.client.tls), "TLS_AES_128_GCM_SHA256");
}

static void a_dead_brokers_port_with_another_key_is_no_broker(void **state)
{
    go_remote();
    assert_int_equal(unlink("key"), 0);
    put_file("key", "0123456789abcdef0123456789abcdef", 0600);
    claim_release(bed.claim);
    bed.claim = NULL;
    assert_int_equal(dial(), INSPAN_ENOCLUSTER);
}

static bool has_shaken_hands(SSL *tls)
{
    return SSL_get_error(tls, SSL_do_handshake(tls)) != SSL_ERROR_WANT_READ;
}

static void tls_without_the_key_gets_nothing(void **state)
{
    const int fd = connect_tcp();
    fcntl(fd, F_SETFL, O_NONBLOCK);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = SSL_new(context);
    SSL_set_fd(tls, fd);
    SSL_set_connect_state(tls);
    RUN_UNTIL(has_shaken_hands(tls));
    assert_false(SSL_is_init_finished(tls));
    RUN_UNTIL(was_closed(fd));
    assert_int_equal(bed.admitted, 0);
    SSL_free(tls);
    SSL_CTX_free(context);
    close(fd);
}

static void garbage_gets_nothing_and_disturbs_nobody(void **state)
{
    go_remote();
    assert_owner_gets_in();
    unsigned short seed[3] = {1};
    for (int round = 0; round < 50; round++) {
        uint8_t garbage[512] = {22, 3, 1, 1, 251, 1, 0, 1, 247}; /* as a ClientHello starts */
        for (size_t i = round % 10; i < sizeof garbage; i++)
            garbage[i] = (uint8_t)nrand48(seed);
        const int fd = connect_tcp();
        assert_int_equal(send(fd, garbage, sizeof garbage, 0), sizeof garbage);
        shutdown(fd, SHUT_WR);
        RUN_UNTIL(was_closed(fd));
        close(fd);
    }
    assert_int_equal(bed.admitted, 1);
    char byte;
    assert_int_equal(channel_read(&bed.server, &byte, 1, NULL), 0);
    assert_owner_gets_in();
}

/* Both deadlines are waited for in one test, to save time. */
static void silence_ends_on_both_sides(void **state)
{
    const int silent = connect_tcp();
    go_remote();
    assert_owner_gets_in();
    assert_false(was_closed(silent));
    const int frozen_broker = listen_as_mock();
    assert_int_equal(dial(), INSPAN_ENOCLUSTER);
    assert_non_null(strstr(bed.error.message, "does not answer"));
    RUN_UNTIL(was_closed(silent));
    assert_int_equal(bed.admitted, 1);
    close(frozen_broker);
    close(silent);
}

static void a_crowd_of_strangers_does_not_lock_the_owner_out(void **state)
{
    int crowd[LIMIT_STRANGERS + 8];
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        crowd[i] = connect_tcp();
        uv_run(&bed.loop, UV_RUN_NOWAIT);
    }
    go_remote();
    assert_owner_gets_in();
    assert_true(was_closed(crowd[0]));
    assert_false(was_closed(crowd[COUNT_OF(crowd) - 1]));
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        close(crowd[i]);
}

static void without_descriptors_the_door_rests_and_recovers(void **state)
{
    const int waiting = connect_unix();
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = 1, .rlim_max = usual.rlim_max});
    uv_run(&bed.loop, UV_RUN_NOWAIT);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(bed.admitted, 0);
    assert_false(is_readable(uv_backend_fd(&bed.loop))); /* the loop would sleep */
    RUN_UNTIL(bed.admitted == 1);
    close(waiting);
}

static void another_local_user_gets_nothing(void **state)
{
    need_root();
    assert_int_equal(seteuid(NOBODY), 0);
    const int fd = connect_unix();
    assert_int_equal(seteuid(0), 0);
    RUN_UNTIL(was_closed(fd));
    assert_int_equal(bed.admitted, 0);
    close(fd);
    assert_owner_gets_in();
}

static void a_dead_brokers_address_is_no_broker(void **state)
{
    listener_close(bed.listener);
    bed.listener = NULL;
    const int closed_port = bind_mock("127.0.0.1");
    assert_int_equal(dial(), INSPAN_ENOCLUSTER);
    close(closed_port);
    directory_remove_address(sandbox);
    assert_int_equal(dial(), INSPAN_ENOCLUSTER);
}

static void another_user_with_the_sockets_name_is_no_broker(void **state)
{
    need_root();
    listen_with(false);
    go_remote();
    struct sockaddr_un name;
    const socklen_t size = endpoint_name(&name, bed.address.socket);
    const int fd = endpoint_open(AF_UNIX);
    assert_int_equal(seteuid(NOBODY), 0);
    const int failed = bind(fd, (struct sockaddr *)&name, size) || listen(fd, 1);
    assert_int_equal(seteuid(0) || failed, 0);
    assert_int_equal(dial(), INSPAN_ENOCLUSTER);
    assert_non_null(strstr(bed.error.message, "another user"));
    close(fd);
}

static SSL_CTX *context_with_certificate(void)
{
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, (uint8_t[32]){1}, 32);
    X509 *certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    assert_true(X509_sign(certificate, key, NULL) > 0);
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    assert_true(SSL_CTX_use_certificate(context, certificate));
    assert_true(SSL_CTX_use_PrivateKey(context, key));
    X509_free(certificate);
    EVP_PKEY_free(key);
    return context;
}

static void a_broker_with_only_a_certificate_is_refused(void **state)
{
    const int mock = listen_as_mock();
    start_dial();
    RUN_UNTIL(is_readable(mock));
    const int fd = accept4(mock, NULL, NULL, SOCK_NONBLOCK);
    SSL_CTX *context = context_with_certificate();
    SSL *tls = SSL_new(context);
    SSL_set_fd(tls, fd);
    SSL_set_accept_state(tls);
    RUN_UNTIL(has_shaken_hands(tls) && bed.dialled);
    assert_int_equal(bed.error.code, INSPAN_EDENIED);
    assert_non_null(strstr(bed.error.message, "certificate"));
    assert_false(SSL_is_init_finished(tls));
    SSL_free(tls);
    SSL_CTX_free(context);
    close(fd);
    close(mock);
}

/* The listener has its port on every address, so it cannot stand beside a closed one. Here the
 * third address leads to it through a relay; the first is closed and the second is silent. */
static void every_advertised_address_is_tried(void **state)
{
    const int inner = connect_tcp();
    bed.address = (struct address){.host = "does-not-resolve.invalid",
                                   .ips = {"127.0.0.3", "127.0.0.2", "127.0.0.1"},
                                   .ip_count = 3};
    snprintf(bed.address.socket, sizeof bed.address.socket, "%.60s", sandbox);
    const int relay = listen_as_mock();
    const int closed = bind_mock("127.0.0.3");
    const int silent = bind_mock("127.0.0.2");
    assert_int_equal(listen(silent, 1), 0);
    start_dial();
    RUN_UNTIL(is_readable(relay));
    const int ends[] = {accept(relay, NULL, NULL), inner};
    for (const uint64_t began_ns = clock_now_ns(); !bed.dialled; turn(began_ns)) {
        for (int i = 0; i < 2; i++) {
            char bytes[4096];
            const ssize_t got = recv(ends[i], bytes, sizeof bytes, MSG_DONTWAIT);
            if (got > 0)
                assert_int_equal(send(ends[!i], bytes, (size_t)got, 0), got);
        }
    }
    assert_int_equal(bed.error.code, 0);
    const int fds[] = {ends[0], inner, relay, closed, silent};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
}

static void a_cancelled_dial_never_calls_back(void **state)
{
    dial_cancel(start_dial());
    const int mock = listen_as_mock();
    struct dial *under_way = start_dial();
    RUN_UNTIL(is_readable(mock));
    dial_cancel(under_way);
    const int fd = accept(mock, NULL, NULL);
    RUN_UNTIL(was_closed(fd));
    assert_false(bed.dialled);
    close(fd);
    close(mock);
}

#define STREAM_BYTES (24 * MIB)

/* Offers the next bytes in parts of any size, cut differently each time. */
static size_t write_some(const uint8_t *data, size_t size, unsigned short seed[3])
{
    struct iovec parts[32];
    const int count = 1 + (int)(nrand48(seed) % 32);
    for (int i = 0; i < count; i++) {
        const size_t wanted = (size_t)nrand48(seed) % ((size_t)1 << nrand48(seed) % 20);
        parts[i] = (struct iovec){(void *)data, MIN(wanted, size)};
        data += parts[i].iov_len;
        size -= parts[i].iov_len;
    }
    const ssize_t taken = channel_write(&bed.client, parts, count, NULL);
    assert_true(taken >= 0);
    return (size_t)taken;
}

/* Reads as an event loop would: only when the descriptor says so, and until a read is short. */
static size_t read_some(uint8_t *data, unsigned short seed[3])
{
    size_t used = 0;
    for (bool more = is_readable(bed.server.fd); more;) {
        const size_t wanted = 1 + (size_t)nrand48(seed) % ((size_t)1 << nrand48(seed) % 18);
        const ssize_t got = channel_read(&bed.server, data + used, wanted, NULL);
        assert_true(got >= 0);
        used += (size_t)got;
        more = (size_t)got == wanted;
    }
    return used;
}

static void assert_stream_arrives(void)
{
    static uint8_t sent[STREAM_BYTES];
    static uint8_t received[STREAM_BYTES + MIB];
    unsigned short seed[3] = {2};
    for (size_t i = 0; i < STREAM_BYTES; i++)
        sent[i] = (uint8_t)(i * 2654435761U >> 17);
    size_t written = 0;
    size_t arrived = 0;
    for (const uint64_t began_ns = clock_now_ns(); arrived < STREAM_BYTES; turn(began_ns)) {
        for (int i = 0; i < 40; i++) /* enough to fill the socket */
            written += write_some(sent + written, STREAM_BYTES - written, seed);
        arrived += read_some(received + arrived, seed);
    }
    assert_int_equal(written, STREAM_BYTES);
    assert_true(memcmp(sent, received, STREAM_BYTES) == 0);
}

/* SIGPIPE would end the test. */
static void assert_the_end_is_reported(void)
{
    char byte = 0;
    signal(SIGPIPE, SIG_DFL);
    channel_close(&bed.server);
    RUN_UNTIL(is_readable(bed.client.fd));
    assert_int_equal(channel_read(&bed.client, &byte, 1, NULL), INSPAN_ENOCLUSTER);
    RUN_UNTIL(channel_write(&bed.client, &(struct iovec){&byte, 1}, 1, NULL) == INSPAN_ENOCLUSTER);
}

static void both_kinds_of_channel_carry_a_stream_to_its_end(void **state)
{
    for (int remote = 0; remote < 2; remote++) {
        assert_owner_gets_in();
        assert_int_equal(bed.client.tls != NULL, remote);
        assert_stream_arrives();
        assert_the_end_is_reported();
        go_remote();
    }
}

static void a_damaged_record_ends_the_stream_after_the_good_ones(void **state)
{
    static const uint8_t damaged[5 + 32] = {23, 3, 3, 0, 32};
    go_remote();
    assert_owner_gets_in();
    assert_int_equal(channel_write(&bed.client, &(struct iovec){"good", 4}, 1, NULL), 4);
    assert_int_equal(send(bed.client.fd, damaged, sizeof damaged, 0), sizeof damaged);
    char heard[64];
    RUN_UNTIL(is_readable(bed.server.fd));
    assert_int_equal(channel_read(&bed.server, heard, sizeof heard, NULL), 4);
    RUN_UNTIL(is_readable(bed.server.fd));
    assert_int_equal(channel_read(&bed.server, heard, sizeof heard, NULL), INSPAN_ENOCLUSTER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DOOR_TEST(a_local_client_needs_no_port_or_key),
        DOOR_TEST(a_wrong_or_missing_key_is_denied),
        DOOR_TEST(a_dead_brokers_port_with_another_key_is_no_broker),
        DOOR_TEST(tls_without_the_key_gets_nothing),
        DOOR_TEST(garbage_gets_nothing_and_disturbs_nobody),
        DOOR_TEST(silence_ends_on_both_sides),
        DOOR_TEST(a_crowd_of_strangers_does_not_lock_the_owner_out),
        DOOR_TEST(without_descriptors_the_door_rests_and_recovers),
        DOOR_TEST(another_local_user_gets_nothing),
        DOOR_TEST(a_dead_brokers_address_is_no_broker),
        DOOR_TEST(another_user_with_the_sockets_name_is_no_broker),
        DOOR_TEST(a_broker_with_only_a_certificate_is_refused),
        DOOR_TEST(every_advertised_address_is_tried),
        DOOR_TEST(a_cancelled_dial_never_calls_back),
        DOOR_TEST(both_kinds_of_channel_carry_a_stream_to_its_end),
        DOOR_TEST(a_damaged_record_ends_the_stream_after_the_good_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
