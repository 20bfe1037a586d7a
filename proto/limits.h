/* The limits that every peer enforces before it takes memory. */
#pragma once

#include "common/util.h"

#include <stdint.h>

#define PROTOCOL_VERSION 1

#define LIMIT_ITEM_BYTES GIB /* a package, a result, or shared data */
#define LIMIT_ATTACHMENT_BYTES                                                                     \
    (GIB + 16 * MIB)                   /* a batch: the largest item and some small ones            \
                                        */
#define LIMIT_MESSAGE_BYTES (16 * MIB) /* a frame without its attachments */
#define LIMIT_BATCH_COUNT 65536        /* packages or results in a batch */
#define LIMIT_NAME_BYTES 200           /* a job's name */
#define LIMIT_VARIANTS 4               /* alternative needs of a job */
#define LIMIT_CONNECTIONS 16384        /* clients of one broker */
#define LIMIT_ISLAND_RANKS 65536
#define LIMIT_STRANGERS 256 /* connections that have yet to authenticate */
#define LIMIT_AUTHENTICATE_MS 5000

/* A stored chunk of output is found by its package's index and its number, in one word. */
#define CHUNK_NUMBER_BITS 28
#define LIMIT_COMMANDS                                                                             \
    (UINT64_C(1) << (63 - CHUNK_NUMBER_BITS)) /* packages in a job of commands                     \
                                               */
#define LIMIT_PER_NODE 16384                  /* lanes that a job may ask a node to hold */
#define LIMIT_POOLS 64                        /* resources that a cluster counts */
#define LIMIT_USES 8                          /* resources that a job names */

/* The window that a job has before the broker announces one. */
#define FIRST_WINDOW_PACKAGES 4096
#define FIRST_WINDOW_BYTES (2 * MIB)

/* Peers send this many heartbeats in the time after which silence means death. */
#define BEATS_PER_SILENCE 8
#define DEFAULT_SILENCE_MS 15000

/* Whoever has lost the broker waits this many times as long for it, or the next, to answer. */
#define SILENCES_TO_WAIT 4

/* A package counts for this much more than its size against a window in bytes. */
#define ITEM_OVERHEAD_BYTES 4

/* What a failure counts for against the credit for results. */
#define FAILURE_WEIGHT 256
