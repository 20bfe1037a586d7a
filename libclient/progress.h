/* The progress bar, on standard error. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_PERIOD_MS 100

struct progress {
    bool enabled, shown;
    bool shares_terminal; /* with standard output, so it must make way for what callbacks print */
    uint64_t started_ns, drawn_ns;
};

struct tally {
    uint64_t done, failed, total; /* a total of 0 is unknown */
};

/* The bar as a line of text. */
#define PROGRESS_TEXT_BYTES 200
void progress_describe(char text[PROGRESS_TEXT_BYTES], struct tally tally, double seconds);

/* Enabled if wanted, and standard error is a terminal. */
void progress_init(struct progress *progress, bool wanted);

/* Draws it, if it is time. A job that ends at once never shows one. */
void progress_update(struct progress *progress, struct tally tally);
void progress_hide(struct progress *progress);

/* Leaves the last state on a line of its own. */
void progress_finish(struct progress *progress, struct tally tally);
