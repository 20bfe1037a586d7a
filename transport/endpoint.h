/* What both ends of a connection do to their sockets. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

/* A nonblocking, close-on-exec stream socket; or -1, with errno. */
int endpoint_open(int family);

/* Fills in the address of `name` in the abstract namespace, and returns its length. */
socklen_t endpoint_name(struct sockaddr_un *address, const char *name);

/* Whether the other end of a Unix socket is a process of this user. */
bool endpoint_peer_is_us(int fd);

void endpoint_tune_unix(int fd);
void endpoint_tune_tcp(int fd);
