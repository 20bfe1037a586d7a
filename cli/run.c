/* inspan run: runs a command for each input, and prints the outputs. */
#include "cli/commands.h"
#include "cli/jobs/contact.h"
#include "cli/jobs/delivery.h"
#include "cli/jobs/selection.h"
#include "cli/jobs/verdict.h"

#include <signal.h>

static struct delivery delivery_for(const struct recipe *recipe)
{
    const struct request *request = recipe->request;
    return (struct delivery){
        .command = recipe->command,
        .format = request->json ? FORMAT_JSON : FORMAT_PLAIN,
        .liveness = request->unordered ? LIVE_NEVER
                    : request->follow  ? LIVE_ALWAYS
                                       : LIVE_ON_TERMINAL,
        .progress = !request->no_progress && !recipe_reads_terminal(recipe), /* it erases typing */
    };
}

static void say_how_to_repeat(const struct recipe *recipe, const struct delivery *delivery)
{
    const struct feeder *feeder = delivery->feeder;
    struct spans again = {0};
    struct span rest = {0, feeder->complete ? feeder->index : UINT64_MAX};
    if (!recipe->request->only)
        spans_add(&again, rest);
    for (struct span span; !span_empty(span = spans_first(&recipe->only, rest));
         rest.first = span.end)
        spans_add(&again, span);
    spans_remove_all(&again, &delivery->succeeded);
    struct string list = {0};
    if (again.count && selection_format(&again, &list))
        session_say(recipe->session, "inspan: to run %s, repeat the command with --only %s",
                    again.total == delivery->ledger.failed ? "just those again" : "what is left",
                    list.data);
    string_fini(&list);
    spans_clear(&again);
}

/* `error` has code 0 if the job ran to its end. */
static int conclude_attached(const struct recipe *recipe, const struct delivery *delivery,
                             const inspan_error *error)
{
    struct session *session = recipe->session;
    const struct ledger *ledger = &delivery->ledger;
    const bool only_failures = error->code == INSPAN_EFAILED && ledger->failed;
    session_drain(session);
    ledger_say(ledger, (struct tally){ledger->done, ledger->failed, recipe->terms.spec.total},
               session);
    const int status = error->code && !only_failures ? session_fail(session, error) : only_failures;
    const bool worth_it =
        (ledger->failed || (error->code && ledger->done)) && source_total(&recipe->source) != 1;
    if (worth_it && !session_was_halted(session) && !delivery->feeder->error.code)
        say_how_to_repeat(recipe, delivery);
    return status;
}

/* A hangup is no wish of the user's, so then a named job goes on. */
static bool lets_go(const struct recipe *recipe)
{
    return recipe->request->name && recipe->session->signal == SIGHUP;
}

static int conclude_kept(const struct recipe *recipe, const struct job *job,
                         const struct ledger *ledger, const inspan_error *error)
{
    struct session *session = recipe->session;
    if (!error->code)
        return verdict_say(session, job, ledger);
    session_drain(session);
    ledger_say(ledger, (struct tally){ledger->done, ledger->failed, recipe->terms.spec.total},
               session);
    if (session_was_halted(session) && recipe->request->name && !lets_go(recipe))
        session_say(session, "inspan: job '%s' is stopped; the same command resumes it",
                    recipe->request->name);
    return recipe_fail(recipe, error);
}

static int run_while_sending(struct recipe *recipe)
{
    struct session *session = recipe->session;
    const char *name = recipe->request->name;
    char *store = name ? job_store_path(session, name) : NULL;
    struct flow flow;
    struct feeder feeder;
    struct delivery delivery = delivery_for(recipe);
    delivery.flow = &flow;
    delivery.feeder = &feeder;
    delivery.reference = store;
    inspan_error error;
    if (!feeder_open(&feeder, recipe, &flow, false, &error) && !delivery_run(&delivery, &error))
        error = feeder.error.code ? feeder.error : flow.error;
    if (lets_go(recipe))
        contact_close(session);
    flow_close(&flow);

    struct job job = {0};
    if (name && (!error.code || error.code == INSPAN_EFAILED))
        error.code = job_ask(session, "job", store, &job, &error);
    const int status = name ? conclude_kept(recipe, &job, &delivery.ledger, &error)
                            : conclude_attached(recipe, &delivery, &error);
    job_fini(&job);
    delivery_fini(&delivery);
    free(store);
    return status;
}

/* An unnamed job was kept only so that it could come after each package of another. */
static int conclude_successor(const struct recipe *recipe, const struct job *job,
                              const struct ledger *ledger)
{
    struct session *session = recipe->session;
    const int status = verdict_tell(session, job, ledger);
    if (status)
        session_say(session, "inspan: with --name, a rerun would run only what has not succeeded");
    return status;
}

static int run_after_sending(struct recipe *recipe)
{
    struct session *session = recipe->session;
    const char *name = recipe->request->name;
    struct job job = {0};
    inspan_error error;
    if (feeder_submit(recipe, &job, &error))
        return recipe_fail(recipe, &error);
    struct delivery delivery = delivery_for(recipe);
    error.code = delivery_read(&delivery, session, &job, true, &error);
    if (!name)
        contact_discard(session, job.reference);
    else if (session_was_halted(session) && !lets_go(recipe))
        contact_tidy(session, "cancel", job.reference);
    const int status = name || error.code ? conclude_kept(recipe, &job, &delivery.ledger, &error)
                                          : conclude_successor(recipe, &job, &delivery.ledger);
    delivery_fini(&delivery);
    job_fini(&job);
    return status;
}

static int run(struct session *session, void *user)
{
    const struct request *request = user;
    struct recipe recipe;
    inspan_error error;
    int status = 0;
    if (recipe_init(&recipe, session, request, &error) ||
        (request->dry_run ? feeder_rehearse(&recipe, &error)
                          : recipe_connect(&recipe, true, &error)))
        status = session_fail(session, &error);
    else if (request->dry_run)
        status = 0;
    else if (recipe.history.replaced || (request->after_each && !request->name))
        status = run_after_sending(&recipe);
    else
        status = run_while_sending(&recipe);
    recipe_fini(&recipe);
    return status;
}

int run_main(int argc, const char **argv)
{
    const struct requester requester = {
        .synopsis = "run [OPTION...] -- COMMAND...",
        .description =
            "Runs the command for each input, and prints each one's output whole, in the\n"
            "order of the inputs. If no cluster is up, it starts one that ends by itself.\n\n"
            "Placeholders:\n"
            "  {}              the line or number; without any, it is the last argument\n"
            "  {.} {/} {//}    less its extension; its base name; its directory\n"
            "  {/.}            its base name less the extension\n"
            "  {NAME}          a column of --table or --sweep; {{NAME}} keeps the braces\n"
            "  {index} {#}     the package's place, from 0 and from 1\n"
            "  {seed}          distinct for each package, and the same on every rerun\n\n"
            "Examples:\n"
            "  ls *.fastq | inspan run -- gzip -9 {}\n"
            "  inspan run --array 1-1000 --timeout 10m -- ./simulate --seed {seed}\n"
            "  inspan run --sweep rate=0:1:0.1 --sweep n=10,100 -- ./fit {rate} {n}\n"
            "  inspan run --name fits --table runs.csv --gpus 1 -- ./train --lr {lr}\n"
            "  inspan run --lines files.txt --shell -- 'sort {} | uniq > {.}.sorted'\n",
        .prints = true,
        .body = run,
    };
    return request_main(&requester, argc, argv);
}
