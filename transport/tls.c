#include "transport/tls.h"

#include "common/error.h"
#include "common/util.h"
#include "transport/wire.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define RECORD_BYTES ((size_t)SSL3_RT_MAX_PLAIN_LENGTH)
#define BURST_BYTES (256 * KIB) /* moved by one system call */

static const unsigned char identity[] = {'i', 'n', 's', 'p', 'a', 'n'};

struct tls_state {
    struct wire wire;
    uint8_t key[DIRECTORY_KEY_BYTES];
    size_t sealed; /* bytes that are encrypted, but that the writer has not been told are taken */
};

/* A place in a writer's parts. */
struct cursor {
    const struct iovec *part, *end;
    size_t offset;
};

/* Keys belong to connections, so one context that never changes serves the process. */
static CRYPTO_ONCE context_once = CRYPTO_ONCE_STATIC_INIT;
static SSL_CTX *context;

static SSL_SESSION *session_of_key(SSL *tls)
{
    static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
    const struct tls_state *state = SSL_get_app_data(tls);
    const SSL_CIPHER *cipher = SSL_CIPHER_find(tls, aes_128_gcm_sha256);
    SSL_SESSION *session = SSL_SESSION_new();
    if (session && cipher && SSL_SESSION_set1_master_key(session, state->key, sizeof state->key) &&
        SSL_SESSION_set_cipher(session, cipher) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int on_use_key(SSL *tls, const EVP_MD *digest, const unsigned char **name, size_t *length,
                      SSL_SESSION **session)
{
    *name = identity;
    *length = sizeof identity;
    *session = session_of_key(tls);
    return *session != NULL;
}

static int on_find_key(SSL *tls, const unsigned char *name, size_t length, SSL_SESSION **session)
{
    const bool ours = length == sizeof identity && memcmp(name, identity, length) == 0;
    *session = ours ? session_of_key(tls) : NULL;
    return *session != NULL;
}

static int on_certificate(X509_STORE_CTX *chain, void *user)
{
    X509_STORE_CTX_set_error(chain, X509_V_ERR_CERT_REJECTED);
    return 0;
}

static void make_context(void)
{
    SSL_CTX *made = SSL_CTX_new(TLS_method());
    if (!made || !SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) ||
        !SSL_CTX_set_max_proto_version(made, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set_num_tickets(made, 0)) {
        SSL_CTX_free(made);
        return;
    }
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    SSL_CTX_clear_options(made, SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_psk_use_session_callback(made, on_use_key);
    SSL_CTX_set_psk_find_session_callback(made, on_find_key);
    SSL_CTX_set_cert_verify_callback(made, on_certificate, NULL);
    SSL_CTX_set_default_read_buffer_len(made, BURST_BYTES);
    context = made;
}

/* Also empties OpenSSL's queue of errors, which belongs to the thread and not to us. */
static const char *take_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return reason ? reason : "no reason given";
}

int tls_create(int fd, enum tls_role role, const uint8_t key[DIRECTORY_KEY_BYTES], SSL **tls,
               inspan_error *error)
{
    struct tls_state *state = calloc(1, sizeof *state);
    if (!state)
        return error_no_memory(error);
    SSL *made =
        CRYPTO_THREAD_run_once(&context_once, make_context) && context ? SSL_new(context) : NULL;
    BIO *bio = made && SSL_set_app_data(made, state) ? wire_bio(&state->wire) : NULL;
    if (!bio) {
        SSL_free(made);
        free(state);
        return error_set(error, INSPAN_ESYSTEM, "cannot set up TLS: %s", take_reason());
    }
    state->wire.fd = fd;
    memcpy(state->key, key, sizeof state->key);
    SSL_set_bio(made, bio, bio);
    if (role == TLS_SERVER) {
        SSL_set_accept_state(made);
    } else {
        SSL_set_verify(made, SSL_VERIFY_PEER, NULL);
        SSL_set_connect_state(made);
    }
    *tls = made;
    return 0;
}

/* No close_notify is sent: frames carry their lengths, and a cut stream is a lost peer. */
void tls_destroy(SSL *tls)
{
    if (!tls)
        return;
    struct tls_state *state = SSL_get_app_data(tls);
    SSL_free(tls);
    wire_fini(&state->wire);
    explicit_bzero(state->key, sizeof state->key);
    free(state);
}

int tls_handshake(SSL *tls, inspan_error *error)
{
    struct wire *wire = &((struct tls_state *)SSL_get_app_data(tls))->wire;
    ERR_clear_error();
    const int status = SSL_get_error(tls, SSL_do_handshake(tls));
    const char *reason = take_reason();
    const bool refused = status != SSL_ERROR_NONE && status != SSL_ERROR_WANT_READ && !wire->ended;
    const bool flushed = wire_flush(wire) == 0; /* also the alert that tells of a refusal */
    if (refused)
        return error_set(error, INSPAN_EDENIED, "it does not share the cluster's key (%s)", reason);
    if (wire->ended)
        return error_set(error, INSPAN_ENOCLUSTER, "%s",
                         wire->failure ? strerror(wire->failure) : "it closed the connection");
    if (!flushed)
        return TLS_WANTS_WRITE;
    if (status == SSL_ERROR_WANT_READ)
        return TLS_WANTS_READ;
    if (!SSL_session_reused(tls))
        return error_set(error, INSPAN_EDENIED, "it did not use the cluster's key");
    SSL_set_read_ahead(tls, 1);
    return TLS_DONE;
}

/* Ends the stream, so that polling reports it even if this call has bytes to return first. */
static ssize_t fail(struct wire *wire)
{
    ERR_clear_error();
    if (!wire->ended)
        wire->failure = EBADMSG;
    wire->ended = true;
    shutdown(wire->fd, SHUT_RDWR);
    errno = wire->failure;
    return wire->failure ? -1 : 0;
}

ssize_t tls_read(SSL *tls, void *data, size_t size)
{
    struct tls_state *state = SSL_get_app_data(tls);
    ERR_clear_error();
    size_t used = 0;
    for (size_t got; used < size && SSL_read_ex(tls, (char *)data + used, size - used, &got);)
        used += got;
    ssize_t otherwise = -1;
    if (used < size && SSL_get_error(tls, 0) != SSL_ERROR_WANT_READ)
        otherwise = fail(&state->wire);
    else
        errno = EAGAIN;
    return used > 0 ? (ssize_t)used : otherwise;
}

/* Passes up to `size` bytes, and copies them unless `out` is NULL. Returns how many there were. */
static size_t advance(struct cursor *at, char *out, size_t size)
{
    size_t used = 0;
    while (at->part < at->end && used < size) {
        const size_t step = MIN(size - used, at->part->iov_len - at->offset);
        if (out && step > 0)
            memcpy(out + used, (const char *)at->part->iov_base + at->offset, step);
        used += step;
        at->offset += step;
        if (at->offset == at->part->iov_len)
            *at = (struct cursor){.part = at->part + 1, .end = at->end};
    }
    return used;
}

/* Encrypts a burst. Small parts are gathered, since a record costs as much as a kilobyte. */
static bool seal(SSL *tls, struct tls_state *state, struct cursor at)
{
    char gathered[RECORD_BYTES];
    while (at.part < at.end && state->sealed < BURST_BYTES) {
        const bool whole = at.part->iov_len - at.offset >= RECORD_BYTES;
        const char *record = whole ? (const char *)at.part->iov_base + at.offset : gathered;
        const size_t size = advance(&at, whole ? NULL : gathered, RECORD_BYTES);
        if (size > 0 && SSL_write(tls, record, (int)size) <= 0)
            return false;
        state->sealed += size;
    }
    return true;
}

/* Bytes count as taken only when their whole burst is in the socket. Until then the writer keeps
 * offering them, and so keeps calling: no separate flush is needed. */
ssize_t tls_write(SSL *tls, const struct iovec *parts, int count)
{
    struct tls_state *state = SSL_get_app_data(tls);
    struct cursor at = {.part = parts, .end = parts + count};
    size_t taken = 0;
    while (at.part < at.end) {
        if (state->sealed == 0 && !seal(tls, state, at)) {
            if (fail(&state->wire) == 0)
                errno = EPIPE;
            return -1;
        }
        if (wire_flush(&state->wire) != 0)
            return taken > 0 ? (ssize_t)taken : -1;
        const size_t passed = advance(&at, NULL, state->sealed);
        if (passed == 0)
            break;
        state->sealed -= passed;
        taken += passed;
    }
    return (ssize_t)taken;
}
