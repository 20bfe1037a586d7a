#include "cli/launch/roster.h"

#include "cli/launch/pbs.h"
#include "cli/launch/slurm.h"
#include "common/alloc.h"
#include "common/allocation.h"

#include <stdlib.h>
#include <string.h>

int roster_read(struct roster *roster, inspan_error *error)
{
    *roster = (struct roster){0};
    if (!allocation_id())
        return 0;
    const char *slurm = getenv("SLURM_JOB_ID");
    roster->scheduler = slurm && *slurm ? SCHEDULER_SLURM : SCHEDULER_PBS;
    roster->ends_at = allocation_end();
    return (roster->scheduler == SCHEDULER_SLURM ? slurm_read_nodes : pbs_read_nodes)(roster,
                                                                                      error);
}

void roster_fini(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        free(roster->nodes[i].name);
    free(roster->nodes);
    *roster = (struct roster){0};
}

/* From the end, since node files repeat a name on consecutive lines. */
struct roster_node *roster_find(const struct roster *roster, const char *name)
{
    for (size_t i = roster->count; i-- > 0;)
        if (strcmp(roster->nodes[i].name, name) == 0)
            return &roster->nodes[i];
    return NULL;
}

struct roster_node *roster_add(struct roster *roster, const char *name, unsigned component)
{
    struct roster_node *known = roster_find(roster, name);
    if (known)
        return known;
    roster->nodes = must(reallocarray(roster->nodes, roster->count + 1, sizeof *roster->nodes));
    roster->nodes[roster->count] = (struct roster_node){must_strdup(name), component};
    return &roster->nodes[roster->count++];
}
