#include "cli/scale/queue.h"

#include "common/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* %A is a plain number also for a heterogeneous job. Jobs that have ended are not listed. */
static void list(struct words *command, const struct words *ids)
{
    WORDS_ADD(command, "squeue", "--noheader", "--all", "--format=%A %T %r", "--jobs");
    words_take(command, words_join(ids, ""));
}

static struct sighting find(const struct reply *listing, const char *id)
{
    if (!listing->succeeded)
        return (struct sighting){
            reply_mentions(listing, TEXTS("Invalid job id")) ? STANDING_ENDED : STANDING_UNKNOWN};
    char *start = must_format("%s ", id);
    const char *state = queue_line_after(listing->output, start);
    free(start);
    struct sighting sighting = {state ? STANDING_RUNNING : STANDING_ENDED};
    if (state && sscanf(state, "PENDING %127[^\n]", sighting.reason) == 1)
        sighting.standing = STANDING_QUEUED;
    if (strcmp(sighting.reason, "None") == 0)
        sighting.reason[0] = '\0';
    return sighting;
}

const struct queue queue_slurm = {
    .name = "slurm",
    .submit = TEXTS("sbatch", "--parsable", "--job-name=inspan", "--output=/dev/null", "--no-kill",
                    "--no-requeue"),
    .cancel = TEXTS("scancel"),
    .forbidden = TEXTS("--array", "-a", "--wrap", "--wait", "-W", "--clusters", "--cluster", "-M",
                       "--test-only", "--quiet", "-Q"),
    .forbidden_variables = TEXTS("SBATCH_ARRAY_INX", "SBATCH_CLUSTERS", "SBATCH_WAIT"),
    .flags = "HOsv",
    .deferrals = TEXTS("MaxSubmit", "GrpSubmit", "temporarily", "Unable to contact", "timed out"),
    .id_variable = "SLURM_JOB_ID",
    .list = list,
    .find = find,
};
