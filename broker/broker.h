/* The broker: holds the jobs, takes clients, and answers workers' requests. */
#pragma once

#include "transport/link.h"

struct broker;

struct pool_terms {
    const char *name;
    uint32_t count;
};

struct broker_options {
    const char *directory;
    bool tcp;        /* take clients of other hosts */
    bool until_idle; /* stop when no client is attached and no job is unfinished */
    bool take_over;
    /* Only answer one client, on standard input, from the stores: no claim, no address, and nothing
     * runs. It stops when that client has gone. */
    bool offline;
    bool elastic;                   /* other islands are expected */
    uint64_t ends_ns;               /* when it must stop, since its allocation ends; 0 for never */
    const struct pool_terms *pools; /* the resources that jobs can name in `uses` */
    size_t pool_count;
    uint32_t silence_ms;
    /* Comes once, when all is stored and the workers have been told; the broker is freed.
     * `out_of_time` if the allocation's end cut a job short. */
    void (*on_stopped)(void *user, bool out_of_time);
    void *user;
};

/* Claims the directory. Its address is published once all workers have advertised. */
int broker_open(struct hub *hub, const struct broker_options *options, struct broker **broker,
                inspan_error *error);

/* Before the loop runs. The link stays the caller's. `node` is equal for ranks of one node. */
void broker_add_worker(struct broker *broker, struct link *link, int rank, int node);

/* With `drain`, running packages may finish first. */
void broker_stop(struct broker *broker, bool drain);
