/* The client's side of the test programs: checks what one job delivers. A result that is wrong,
 * doubled, out of turn, missing or on another thread ends the program with status 99. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "tests/programs/checked/plan.h"

struct ledger {
    const struct plan *plan;
    pthread_t thread;
    uint64_t built, processed, failed;
    uint64_t lowest_missing; /* all below it have been delivered */
    uint64_t turn;           /* of an ordered job */
    uint64_t out_of_order;
    uint64_t most_ahead; /* built but not yet delivered */
    uint64_t printed_bytes;
    uint8_t *delivered; /* for an unordered job, a bit for each package */
    json_t *failures;
    void *shared;
};

/* Returns the planned job, with the ledger as its `user` and all callbacks but `build`. */
inspan_job ledger_init(struct ledger *ledger, const struct plan *plan);

void ledger_note_built(struct ledger *ledger, uint64_t index);

/* Makes the last checks, frees what the ledger holds, and returns a summary. `error` is NULL if
 * the job succeeded. */
json_t *ledger_fini(struct ledger *ledger, const inspan_error *error);

/* Prints one line of JSON, and frees it. */
void print_json(json_t *json);
