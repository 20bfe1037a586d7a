#include "cli/launch/request.h"

#include "cli/units.h"
#include "common/error.h"
#include "common/util.h"
#include "transport/directory.h"

#include <stdlib.h>
#include <string.h>

#define MOST_RANKS 1000000
#define LEAST_SILENCE_MS 100
#define MOST_SILENCE_MS (UINT64_C(24) * 3600 * 1000)

static int read_silence(const char *text, struct plan *plan, inspan_error *error)
{
    if (units_parse_duration("--silence", text, &plan->silence_ms, error))
        return error->code;
    if (plan->silence_ms < LEAST_SILENCE_MS || plan->silence_ms > MOST_SILENCE_MS)
        return error_set(error, INSPAN_EINVAL, "--silence takes from 100ms to 1d, not %s", text);
    return 0;
}

/* A setting holds where it can; an option is refused where it cannot. */
static int read_choice(const char *option, struct plan *plan, inspan_error *error)
{
    static const char *const names[] = {[CHOICE_AUTO] = "auto",
                                        [CHOICE_MPIRUN] = "mpirun",
                                        [CHOICE_SRUN] = "srun",
                                        [CHOICE_NONE] = "none"};
    const char *name = option ? option : plan->settings.values[SETTING_LAUNCHER];
    while (name && strcmp(name, names[plan->choice]) != 0)
        if (++plan->choice == COUNT_OF(names))
            return error_set(error, INSPAN_EINVAL,
                             "--launcher takes auto, mpirun, srun or none, not '%s'", name);
    if (option && plan->choice == CHOICE_SRUN && !getenv("SLURM_JOB_NODELIST"))
        return error_set(error, INSPAN_EINVAL, "--launcher srun works only inside a Slurm job");
    if (plan->choice != CHOICE_NONE ||
        (plan->shape.ranks <= 1 && !plan->shape.hosts.count && !plan->words[0]))
        return 0;
    plan->choice = CHOICE_AUTO;
    return option ? error_set(error, INSPAN_EINVAL, "--launcher none starts one rank, on this host")
                  : 0;
}

int request_fill_plan(const struct request *request, struct plan *plan, inspan_error *error)
{
    plan->words = request->words;
    words_extend(&plan->launcher_words, request->words);
    plan->local = request->local;
    plan->silence_ms = DEFAULT_SILENCE_MS;
    const char *devices = plan->opencl_devices = request->opencl_devices;
    if (devices && strcmp(devices, "gpu") != 0 && strcmp(devices, "all") != 0 &&
        strcmp(devices, "none") != 0)
        return error_set(error, INSPAN_EINVAL, "--opencl-devices takes gpu, all or none, not '%s'",
                         devices);
    if ((request->silence && read_silence(request->silence, plan, error)) ||
        (request->ranks &&
         units_parse_count("--ranks", request->ranks, MOST_RANKS, &plan->shape.ranks, error)) ||
        (request->hosts && shape_read_hosts(&plan->shape, request->hosts, error)) ||
        settings_read(&plan->settings, error) || read_choice(request->launcher, plan, error))
        return error->code;
    return directory_find(request->directory, plan->directory, error);
}
