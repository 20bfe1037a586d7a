#include "tests/programs/checked/serve.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tests/programs/checked/content.h"
#include "tests/programs/checked/require.h"

static const struct plan *plan;

/* The lane's state is where `setup` found the shared data. */
static int setup(inspan_task *task, void **state)
{
    if (!rules_apply(&plan->rules, &(struct call){.stage = STAGE_SETUP}))
        return inspan_fail(task, "planned error in setup");
    inspan_bytes shared = inspan_task_shared(task);
    if (!content_matches(content_of_shared(plan), shared))
        return inspan_fail(task, "wrong shared data");
    if (shared.size > 0 && (uintptr_t)shared.data % 16 != 0)
        return inspan_fail(task, "misaligned shared data");
    inspan_bytes *kept = malloc(sizeof *kept);
    require(kept, "out of memory");
    *kept = shared;
    *state = kept;
    return 0;
}

static int work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    struct call call = {STAGE_WORK, inspan_task_index(task), inspan_task_attempt(task), result};
    const inspan_bytes *kept = inspan_task_state(task);
    if (!kept || kept->data != inspan_task_shared(task).data)
        return inspan_fail(task, "wrong state");
    if (!content_matches(content_of_package(plan, call.index), package))
        return inspan_fail(task, "wrong package");
    /* The result comes first, so that a failure has something to take back. */
    int status = content_append(content_of_result(plan, call.index), result);
    if (!rules_apply(&plan->rules, &call))
        return inspan_fail(task, "planned error %" PRIu64, call.index);
    return status;
}

static void teardown(inspan_task *task, void *state)
{
    require(content_matches(content_of_shared(plan), inspan_task_shared(task)),
            "wrong shared data in teardown");
    rules_apply(&plan->rules, &(struct call){.stage = STAGE_TEARDOWN});
    free(state);
}

void serve(const struct plan *given)
{
    plan = given;
    if (!plan->no_serve)
        inspan_serve(&(inspan_program){.work = work, .setup = setup, .teardown = teardown});
}
