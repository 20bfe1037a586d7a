#include "package.h"

#include <stdlib.h>
#include <string.h>

#define SHORTEST_RUN 256
/* A small matrix still makes this many packages, to spread over the lanes. */
#define FEWEST_PACKAGES 128

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* A device wants thousands of pairs at once, and more if they are cheap. Under --clusters a CPU
 * lane takes up to a microsecond for each sample of a pair, and should be done in seconds. */
uint64_t run_length(const struct study *study)
{
    const uint64_t pairs = study->settings.clusters ? 1 << 14 : 1 << 18;
    const uint64_t samples = study->settings.clusters ? 1 << 23 : 1 << 27;
    const uint64_t length = smaller(smaller(pairs, samples / study->stride),
                                    pairs_among(study->genes) / FEWEST_PACKAGES);
    return length < SHORTEST_RUN ? SHORTEST_RUN : length;
}

struct run run_from(inspan_bytes package)
{
    struct run run;
    memcpy(&run, package.data, sizeof run);
    return run;
}

const char *edges_header(const struct study *study)
{
    return study->settings.clusters ? "gene_a\tgene_b\tr\tsamples\tcluster\n"
                                    : "gene_a\tgene_b\tr\tsamples\n";
}

/* Writes `number` so that it ends at `end`, and returns where it starts. */
static char *digits_before(char *end, unsigned long number, int least)
{
    for (; number > 0 || least > 0; number /= 10, least--)
        *--end = (char)('0' + number % 10);
    return end;
}

/* printf would take longer over a correlation than it took to compute it. */
static char *numbers_before(char *end, const struct study *study, struct edge edge)
{
    *--end = '\n';
    if (study->settings.clusters) {
        end = digits_before(end, edge.cluster, 1);
        *--end = '\t';
    }
    end = digits_before(end, edge.samples, 1);
    *--end = '\t';
    const long millionths = lrint(edge.r * 1e6);
    end = digits_before(end, labs(millionths) % 1000000, 6);
    *--end = '.';
    end = digits_before(end, labs(millionths) / 1000000, 1);
    if (millionths < 0)
        *--end = '-';
    return end;
}

static inspan_bytes name_and_tab(const struct study *study, uint32_t gene)
{
    const uint32_t *starts = study_at(study, study->name_starts_at);
    return (inspan_bytes){study_at(study, starts[gene]), starts[gene + 1] - starts[gene]};
}

void edges_append(inspan_buffer *result, const struct study *study, struct pair pair,
                  const struct edge *edges, uint32_t count)
{
    const inspan_bytes a = name_and_tab(study, pair.a);
    const inspan_bytes b = name_and_tab(study, pair.b);
    for (uint32_t i = 0; i < count; i++) {
        char text[48];
        const char *numbers = numbers_before(text + sizeof text, study, edges[i]);
        const size_t size = (size_t)(text + sizeof text - numbers);
        char *line = inspan_reserve(result, a.size + b.size + size);
        if (line)
            memcpy(mempcpy(mempcpy(line, a.data, a.size), b.data, b.size), numbers, size);
    }
}
