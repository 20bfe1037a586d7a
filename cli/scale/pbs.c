#include "cli/scale/queue.h"

#include "common/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The long format, since the others cut ids short. */
static void list(struct words *command, const struct words *ids)
{
    WORDS_ADD(command, "qstat", "-f");
    words_append(command, ids);
}

/* qstat fails if any job has ended, and names each such job. */
static bool has_ended(const struct reply *listing, const char *id)
{
    char *errors = must_format("%s ", listing->errors);
    char *unknown = must_format("Unknown Job Id %s ", id);
    char *finished = must_format(" %s Job has finished", id);
    const bool ended = strstr(errors, unknown) || strstr(errors, finished);
    free(errors);
    free(unknown);
    free(finished);
    return ended;
}

static struct sighting read_attributes(const char *attributes)
{
    const char *state = queue_line_after(attributes, "    job_state = ");
    const char *comment = queue_line_after(attributes, "    comment = ");
    if (!state || !*state)
        return (struct sighting){STANDING_UNKNOWN};
    if (!strchr("HMQTW", *state))
        return (struct sighting){strchr("CFX", *state) ? STANDING_ENDED : STANDING_RUNNING};
    struct sighting sighting = {STANDING_QUEUED};
    if (comment)
        snprintf(sighting.reason, sizeof sighting.reason, "%.*s", (int)strcspn(comment, "\n"),
                 comment);
    return sighting;
}

static struct sighting find(const struct reply *listing, const char *id)
{
    char *heading = must_format("Job Id: %s\n", id);
    const char *start = queue_line_after(listing->output, heading);
    free(heading);
    if (!start)
        return (struct sighting){has_ended(listing, id) ? STANDING_ENDED : STANDING_UNKNOWN};
    const char *end = strstr(start, "\nJob Id: ");
    char *attributes = must(strndup(start, end ? (size_t)(end - start) : strlen(start)));
    const struct sighting sighting = read_attributes(attributes);
    free(attributes);
    return sighting;
}

const struct queue queue_pbs = {
    .name = "pbs",
    .submit = TEXTS("qsub", "-N", "inspan", "-S", "/bin/sh", "-V", "-r", "n", "-j", "oe", "-o",
                    "/dev/null"),
    .cancel = TEXTS("qdel"),
    .forbidden = TEXTS("-J", "-I", "-z", "--", "-Wblock", "block=true"),
    .forbidden_variables = TEXTS(NULL),
    .flags = "fhVX",
    .deferrals = TEXTS("would exceed", "Maximum number of jobs", "cannot connect", "timed out"),
    .id_variable = "PBS_JOBID",
    .list = list,
    .find = find,
};
