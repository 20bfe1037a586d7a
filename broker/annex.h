/* The broker's side of an island that has joined it through a relay. Whenever and however the
 * island goes, nothing that it was working on is blamed. */
#pragma once

#include "broker/state.h"

struct annex {
    struct list node;
    struct broker *broker;
    struct link *link;
    struct watch watch;
    struct member **members;
    uint32_t count;
    char *allocation;
    uint64_t idle_ms, busy_ns; /* how long it may be idle, and when it last was not */
    uint64_t done;
};

/* Takes the link over, unless the message is malformed. */
bool annex_open(struct broker *broker, struct link *link, const Wire__Island *island);
void annexes_beat(struct broker *broker);
void annexes_dismiss(struct broker *broker);
