/* Things to do inside callbacks. A rule is words with commas between them, as in
 * "work,index=5-9,host=h2,print=bye,segfault".
 *
 * First the callback: build, process, failed, setup, work or teardown.
 *
 * Then any of these conditions:
 *   index=A, index=A-B, index=A-   only these packages
 *   every=N                        only packages whose index is a multiple of N
 *   host=NAME                      only on that host
 *   attempts=N                     only a package's first N attempts
 *
 * And actions, which are done in order:
 *   log=FILE        append the line "INDEX ATTEMPT PID HOST"
 *   await=FILE      wait until the file exists
 *   sleep=N, spin=N pass N microseconds idle, or busy
 *   print=TEXT      printf "TEXT INDEX\n", without flushing; eprint=TEXT does so on standard error
 *   flood           print for ever
 *   oversize        add more than INSPAN_MAX_BYTES to the package or result, and ignore the error
 *   error           fail; on a worker, with the message "planned error INDEX"
 *   segfault, exit=STATUS, hang
 *   kill-parent     kill the worker */
#pragma once

#include <inspan.h>

enum stage {
    STAGE_BUILD,
    STAGE_PROCESS,
    STAGE_FAILED,
    STAGE_SETUP,
    STAGE_WORK,
    STAGE_TEARDOWN,
    STAGE_COUNT,
};

/* One call of a callback. */
struct call {
    enum stage stage;
    uint64_t index;
    unsigned attempt;
    inspan_buffer *buffer; /* in build and work */
};

struct rules {
    struct rule *first[STAGE_COUNT];
};

/* Takes `text` apart in place, and keeps it. Exits if it is no rule. */
void rules_add(struct rules *rules, char *text);

/* Does what the rules say about a call. Returns false if the callback is to fail. */
bool rules_apply(const struct rules *rules, const struct call *call);
