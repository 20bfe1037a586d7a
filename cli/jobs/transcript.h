/* A package's output, wherever its chunks are: in an attached job's flow, or in a kept job's store.
 */
#pragma once

#include "cli/jobs/flow.h"

struct transcript {
    struct flow *flow;
    const char *reference; /* of the kept job; NULL if it is attached */
    bool held;
    struct string scratch;
};

/* Takes output in order. `number` is its chunk's, and past the last one for the result's own. */
struct listener {
    void (*on_output)(void *user, int fd, uint32_t number, struct bytes bytes);
    void *user;
};

/* How far an attempt that is still running has been read. */
struct bookmark {
    uint64_t index, token;
    uint32_t chunks;
};

/* Keeps a kept job's store open until transcript_fini. The calls below do so by themselves. */
int transcript_hold(struct transcript *transcript, inspan_error *error);
void transcript_fini(struct transcript *transcript);

/* The output of the attempt that `report` is about, from chunk `from` on; they count from 1. It is
 * an error if any is missing. */
int transcript_replay(struct transcript *transcript, const struct report *report, uint32_t from,
                      struct listener listener, inspan_error *error);

/* Whether the attempt of `bookmark` has given way to another. */
bool transcript_was_restarted(struct transcript *transcript, const struct bookmark *bookmark);

/* Reads on from `bookmark`, and returns whether there was anything. Failures are left for the
 * replay to find. With `once`, all but the last chunk may be gone afterwards. */
bool transcript_follow(struct transcript *transcript, struct bookmark *bookmark, bool once,
                       struct listener listener);
