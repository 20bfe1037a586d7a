#include "transport/wire.h"

#include "common/util.h"

#include <openssl/crypto.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static CRYPTO_ONCE method_once = CRYPTO_ONCE_STATIC_INIT;
static BIO_METHOD *method;

static void end(struct wire *wire, int failure)
{
    wire->ended = true;
    wire->failure = failure;
}

static int on_read(BIO *bio, char *data, int size)
{
    struct wire *wire = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    const ssize_t got = recv(wire->fd, data, (size_t)size, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_retry_read(bio);
    else if (got <= 0)
        end(wire, got < 0 ? errno : 0);
    return (int)got;
}

static int on_write(BIO *bio, const char *data, int size)
{
    struct wire *wire = BIO_get_data(bio);
    const size_t needed = wire->filled + (size_t)size;
    if (needed > wire->capacity) {
        const size_t capacity = needed + needed / 4;
        char *grown = realloc(wire->out, capacity);
        if (!grown) {
            end(wire, ENOMEM);
            return -1;
        }
        wire->out = grown;
        wire->capacity = capacity;
    }
    memcpy(wire->out + wire->filled, data, (size_t)size);
    wire->filled = needed;
    return size;
}

static long on_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static void make_method(void)
{
    method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "inspan wire");
    if (!method)
        return;
    BIO_meth_set_read(method, on_read);
    BIO_meth_set_write(method, on_write);
    BIO_meth_set_ctrl(method, on_control);
}

BIO *wire_bio(struct wire *wire)
{
    BIO *bio = CRYPTO_THREAD_run_once(&method_once, make_method) && method ? BIO_new(method) : NULL;
    if (bio) {
        BIO_set_data(bio, wire);
        BIO_set_init(bio, 1);
    }
    return bio;
}

int wire_flush(struct wire *wire)
{
    while (wire->sent < wire->filled) {
        const ssize_t sent =
            send(wire->fd, wire->out + wire->sent, wire->filled - wire->sent, MSG_NOSIGNAL);
        if (sent >= 0) {
            wire->sent += (size_t)sent;
        } else if (errno != EINTR) {
            if (errno != EAGAIN)
                end(wire, errno);
            return -1;
        }
    }
    wire->sent = wire->filled = 0;
    return 0;
}

void wire_fini(struct wire *wire)
{
    free(wire->out);
}
