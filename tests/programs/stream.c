/* Runs one job with inspan_run, checks all that it delivers, and prints a summary as JSON.
 * Exits as inspan_exit_status says, or with 99 if a check fails. */
#include <signal.h>

#include "tests/programs/checked/content.h"
#include "tests/programs/checked/ledger.h"
#include "tests/programs/checked/require.h"
#include "tests/programs/checked/serve.h"

static int build(void *user, uint64_t index, inspan_buffer *package)
{
    struct ledger *ledger = user;
    const struct plan *plan = ledger->plan;
    if (!rules_apply(&plan->rules, &(struct call){STAGE_BUILD, index, .buffer = package}))
        return -1;
    if (index == (uint64_t)plan->count)
        return INSPAN_END;
    ledger_note_built(ledger, index);
    return content_append(content_of_package(plan, index), package);
}

/* The library must avoid SIGPIPE without taking it from its host. */
static void require_sigpipe_untouched(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    require(!sigismember(&blocked, SIGPIPE), "SIGPIPE was left blocked");
    require(signal(SIGPIPE, SIG_DFL) == SIG_DFL, "SIGPIPE was given another handler");
}

int main(int argc, const char **argv)
{
    const struct plan *plan = plan_parse(argc, argv);
    serve(plan);
    signal(SIGPIPE, SIG_DFL);

    struct ledger ledger;
    inspan_job job = ledger_init(&ledger, plan);
    job.build = build;
    inspan_error error;
    int code = inspan_run(&job, &error);
    require(code == 0 || code == error.code, "returned %d with error %d", code, error.code);
    require_sigpipe_untouched();
    print_json(ledger_fini(&ledger, code ? &error : NULL));
    return code ? inspan_exit_status(&error) : 0;
}
