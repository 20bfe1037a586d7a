/* This process's MPI job: its ranks, which of them share a node, and links between rank 0 and each
 * other rank. After start-up no call blocks in MPI. */
#pragma once

#include "transport/link.h"

struct island;

/* Initialises MPI, and has every rank meet rank 0. */
int island_start(struct island **island, inspan_error *error);

int island_rank(const struct island *island);
int island_size(const struct island *island);

/* The lowest rank on the node of `rank`, which is this rank or one that it has a link to. */
int island_node(const struct island *island, int rank);

/* How many ranks this node has, and which of them this is. */
int island_node_size(const struct island *island);
int island_node_rank(const struct island *island);

/* Start-up, on all ranks of a node: gives each one's bytes, by its rank on the node. */
void island_node_gather(struct island *island, const struct slice *own, struct slice *all);

/* Starts to carry links on the hub's loop. */
int island_attach(struct island *island, struct hub *hub, inspan_error *error);

/* On rank 0, the link to any other; elsewhere the link to rank 0. A dead peer does not end its
 * link: it is only silent. */
struct link *island_link(struct island *island, int rank);

/* Closes the links, once what is queued has left or a short time is up. */
void island_detach(struct island *island);

/* Finalises MPI and frees the island. If dead peers make that hang, exits with `status`. */
void island_finish(struct island *island, int status);

/* Ends the whole MPI job. */
_Noreturn void island_abort(int status);
