/* The levels of a machine at which cores can be close to one another. */
#pragma once

/* The numbers go over the wire. */
enum level {
    LEVEL_HWTHREAD,
    LEVEL_CORE,
    LEVEL_L1,
    LEVEL_L2,
    LEVEL_L3,
    LEVEL_SOCKET,
    LEVEL_NUMA,
    LEVEL_NODE,
    LEVEL_BOARD,
    LEVEL_HOST,
    LEVEL_CU, /* the nearest switch */
    LEVEL_CLUSTER,
    LEVEL_COUNT,
};

const char *level_name(enum level level);

/* Ignores case. Returns LEVEL_COUNT for an unknown name. */
enum level level_parse(const char *name);

#define LEVEL_NAMES "hwthread, core, l1, l2, l3, socket, numa, node, board, host, cu or cluster"
