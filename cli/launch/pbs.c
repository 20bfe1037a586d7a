#include "cli/launch/pbs.h"

#include "cli/launch/hostlist.h"
#include "common/alloc.h"
#include "common/allocation.h"
#include "common/error.h"
#include "common/util.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_CPUS 65536

/* Torque's file has a line for each CPU; PBS Professional's, one for each rank of NCPUS threads. */
static int read_node_file(struct roster *roster, FILE *file, const char *path, inspan_error *error)
{
    const char *threads = getenv("PBS_NUM_PPN") ? NULL : getenv("NCPUS");
    const unsigned long cpus = threads ? strtoul(threads, NULL, 10) : 1;
    char line[512];
    for (unsigned number = 1; fgets(line, sizeof line, file); number++) {
        line[strcspn(line, "\r\n")] = '\0';
        if (*line && !host_name_is_plain(line))
            return error_set(error, INSPAN_EINVAL, "%s:%u: this is no host's name", path, number);
        if (*line)
            roster_add(roster, line, 0)->cpus += (unsigned)MIN(MAX(cpus, 1), MOST_CPUS);
    }
    return 0;
}

/* qstat folds a long value with a newline and a tab. */
static void unfold(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++)
        if (from[0] == '\n' && from[1] == '\t')
            from++;
        else
            *to++ = *from;
    *to = '\0';
}

/* Of "a/0*4+b/1*2+b/2". The node file may have the longer name. */
static unsigned long cpus_in_chunks(const char *chunks, const char *host)
{
    const size_t length = strcspn(host, ".");
    unsigned long cpus = 0;
    for (const char *at = chunks; *at && *at != '\n'; at += *at == '+') {
        const size_t size = strcspn(at, "+\n");
        const char *times = memchr(at, '*', size);
        if (strcspn(at, "./:") == length && strncmp(at, host, length) == 0)
            cpus += times ? strtoul(times + 1, NULL, 10) : 1;
        at += size;
    }
    return cpus;
}

/* Chunks of different sizes show only here. */
static void read_chunks(struct roster *roster)
{
    char *answer = allocation_ask((const char *[]){"qstat", "-f", allocation_id(), NULL});
    if (answer)
        unfold(answer);
    const char *chunks = allocation_field(answer, " exec_host ");
    for (size_t i = 0; i < roster->count; i++) {
        const unsigned long cpus = cpus_in_chunks(chunks, roster->nodes[i].name);
        if (cpus)
            roster->nodes[i].cpus = (unsigned)MIN(cpus, MOST_CPUS);
    }
    free(answer);
}

int pbs_read_nodes(struct roster *roster, inspan_error *error)
{
    const char *path = getenv("PBS_NODEFILE");
    if (!path || !*path)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(
            error, INSPAN_EINVAL,
            "cannot read $PBS_NODEFILE, %s: %s; `--launcher none` uses this node alone", path,
            strerror(errno));
    const int failure = read_node_file(roster, file, path, error);
    fclose(file);
    roster->on_first_node = true;
    if (!failure && !getenv("PBS_NUM_PPN"))
        read_chunks(roster);
    return failure;
}

int pbs_share_nodes(const struct roster *roster, const char *path, struct words *variables,
                    inspan_error *error)
{
    FILE *file = fopen(path, "we");
    for (size_t i = 0; file && i < roster->count; i++)
        for (unsigned cpu = 0; cpu < roster->nodes[i].cpus; cpu++)
            fprintf(file, "%s\n", roster->nodes[i].name);
    if (!file || fclose(file) != 0)
        return error_system(error, "cannot write %s", path);
    words_take(variables, must_format("PBS_JOBID=%s", allocation_id()));
    words_take(variables, must_format("PBS_NODEFILE=%s", path));
    words_add(variables, "NCPUS=1");
    return 0;
}
