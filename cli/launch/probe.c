#include "cli/launch/probe.h"

#include "cli/launch/command.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/util.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define AT_ONCE 32
#define LEAST_TIMEOUT_MS 5000
#define MOST_TIMEOUT_MS 60000

/* A launcher's exit status proves nothing, so the host has to say this. */
#define TOKEN "inspan-host-answers"

struct probe {
    struct launch launch;
    int output;
};

static void probe_start(struct probe *probe, const struct plan *plan, char *const *host)
{
    const struct shape shape = {.ranks = 1, .hosts = {(char **)host, 1}};
    struct words command = {0};
    command_for_probe(&command, plan, &shape, TOKEN);
    probe->output = memfd_create("probe", MFD_CLOEXEC);
    inspan_error error;
    if (launch_start(&probe->launch, plan, plan_launcher(plan, &plan->shape), &command,
                     probe->output, &error))
        log_warning("%s", error.message);
    words_fini(&command);
}

static bool probe_finish(struct probe *probe)
{
    launch_end(&probe->launch, 0);
    char text[16384];
    const ssize_t size = pread(probe->output, text, sizeof text, 0);
    close(probe->output);
    return size > 0 && memmem(text, (size_t)size, TOKEN, strlen(TOKEN));
}

static void probe_some(const struct plan *plan, struct inbox *inbox, char *const *hosts,
                       size_t count, struct words *left)
{
    struct probe *probes = must_alloc(count, sizeof *probes);
    for (size_t i = 0; i < count; i++)
        probe_start(&probes[i], plan, &hosts[i]);
    const uint64_t deadline_ms =
        now_ms() + MIN(MAX(plan->silence_ms, LEAST_TIMEOUT_MS), MOST_TIMEOUT_MS);
    for (size_t i = 0; i < count; i++)
        while (process_is_running(probes[i].launch.launcher) && !inbox->wish &&
               now_ms() < deadline_ms)
            inbox_wait(inbox, deadline_ms);
    process_kill_descendants();
    for (size_t i = 0; i < count; i++)
        if (probe_finish(&probes[i]))
            words_add(left, hosts[i]);
        else if (!inbox->wish)
            log_warning("%s does not answer, and is left out", hosts[i]);
    free(probes);
}

bool probe_hosts(const struct plan *plan, struct inbox *inbox, struct shape *left)
{
    const struct words *hosts = &plan->shape.hosts;
    *left = (struct shape){.ranks = plan->shape.ranks};
    if (!hosts->count || !plan_spans_hosts(plan, &plan->shape))
        return true;
    for (size_t first = 0; first < hosts->count && !inbox->wish; first += AT_ONCE)
        probe_some(plan, inbox, hosts->items + first, MIN(hosts->count - first, AT_ONCE),
                   &left->hosts);
    const size_t ranks = shape_ranks(&plan->shape);
    left->ranks = (unsigned)((ranks * left->hosts.count + hosts->count - 1) / hosts->count);
    if (plan->no_workers && ranks > 1)
        left->ranks = MAX(left->ranks, 2);
    return left->hosts.count > 0;
}
