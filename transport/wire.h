/* The socket under OpenSSL. It never raises SIGPIPE, and gathers records so that many leave in one
 * system call: nothing is sent before wire_flush. */
#pragma once

#include <openssl/bio.h>

#include <stdbool.h>

struct wire {
    int fd;
    bool ended;  /* the socket has reached its end, or failed */
    int failure; /* the errno, if it failed */
    char *out;
    size_t capacity, filled, sent;
};

/* A BIO that uses `wire`, which must outlive it; or NULL. */
BIO *wire_bio(struct wire *wire);

/* 0 once all has been sent; else -1, with errno EAGAIN if the socket is only full. */
int wire_flush(struct wire *wire);

/* Leaves the descriptor open. */
void wire_fini(struct wire *wire);
