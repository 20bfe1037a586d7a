/* What the targets share: a loop for each input, a scratch directory, and checks. */
#pragma once

#include "transport/link.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : rig_fail(#condition, __FILE__, __LINE__))
void rig_fail(const char *condition, const char *file, int line) __attribute__((noreturn));

struct rig {
    uv_loop_t loop;
    struct hub *hub;
    size_t descriptors;
    bool threaded; /* set it if other threads work for the loop */
};

void rig_init(struct rig *rig);

/* Runs the loop until neither it nor any other thread has something to do. */
void rig_settle(struct rig *rig);

/* Fails if a handle or a descriptor is left open. */
void rig_fini(struct rig *rig);

/* A peer that takes whatever it is sent. `*link` becomes NULL when it ends. Returns the other end.
 */
int rig_connect(struct rig *rig, struct link **link);

/* A directory of this process, under $TMPDIR. Clear it before each input ends. */
const char *rig_scratch(void);
void rig_clear_scratch(void);

/* Reads every byte, so that the sanitizer checks them, and adds them to `digest`. */
uint64_t rig_digest(uint64_t digest, const void *data, size_t size);
