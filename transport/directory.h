/* The cluster directory: where it is, and the address and key in it. */
#pragma once

#include <inspan/error.h>

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define DIRECTORY_KEY_BYTES 32
#define ADDRESS_MAX_IPS 16

/* Where a broker listens. */
struct address {
    char host[HOST_NAME_MAX + 1];
    int pid;
    char socket[64]; /* in the abstract namespace, so it works whatever the directory's length */
    uint16_t port;   /* 0: it takes clients of its own host only */
    char ips[ADDRESS_MAX_IPS][46];
    unsigned ip_count;
};

/* The absolute path of the cluster directory: `given` unless it is NULL, else $INSPAN_DIR, else a
 * folder of the root named after the batch job or the host. Makes nothing. */
int directory_find(const char *given, char path[PATH_MAX], inspan_error *error);

/* $INSPAN_ROOT, else inspan.conf's root, else ~/.inspan, else (if that cannot be written) one in
 * the temporary directory. */
int directory_root(char path[PATH_MAX], inspan_error *error);

/* The id of the batch job that this process is in, or NULL. */
const char *directory_allocation(void);

/* Makes the directory and its parents, and sees to it that nobody else can use it. */
int directory_prepare(const char *path, inspan_error *error);

/* Reads the cluster's key; with `create`, makes it first if it is missing. */
int directory_key(const char *path, bool create, uint8_t key[DIRECTORY_KEY_BYTES],
                  inspan_error *error);

/* Readers see the whole address or none. Reading gives INSPAN_ENOCLUSTER if there is none. */
int directory_write_address(const char *path, const struct address *address, inspan_error *error);
int directory_read_address(const char *path, struct address *address, inspan_error *error);
void directory_remove_address(const char *path);

/* Removes what a cluster keeps there (key, log), and the directory if that leaves it empty. Does
 * nothing if a broker owns it. Stores, and files that are not inspan's, stay. */
void directory_clear(const char *path);
