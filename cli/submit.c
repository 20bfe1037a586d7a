/* inspan submit: stores a job, prints its id, and leaves it to the cluster. */
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/jobs/errand.h"
#include "cli/jobs/feeder.h"

#include <unistd.h>

static void announce(const struct recipe *recipe, const struct job *job)
{
    struct session *session = recipe->session;
    const char *id = field_text(job->status, "id");
    if (recipe->absence.code && !recipe->request->workdir)
        session_say(session, "inspan: warning: this host %s", recipe->absence.message);
    if (recipe->request->json) {
        errand_print_status(session, job, true);
        return;
    }
    session_write(session, STDOUT_FILENO, (struct bytes){id, strlen(id)});
    session_write(session, STDOUT_FILENO, (struct bytes){"\n", 1});
}

static int send_job(struct recipe *recipe, inspan_error *error)
{
    struct job job = {0};
    if (recipe_connect(recipe, false, error) || feeder_submit(recipe, &job, error))
        return error->code;
    announce(recipe, &job);
    job_fini(&job);
    return 0;
}

static int submit(struct session *session, void *user)
{
    const struct request *request = user;
    struct recipe recipe;
    inspan_error error;
    const bool failed = recipe_init(&recipe, session, request, &error) ||
                        (request->dry_run ? feeder_rehearse : send_job)(&recipe, &error);
    const int status = failed ? recipe_fail(&recipe, &error) : 0;
    recipe_fini(&recipe);
    return status;
}

int submit_main(int argc, const char **argv)
{
    const struct requester requester = {
        .synopsis = "submit [OPTION...] -- COMMAND...",
        .description =
            "Like `inspan run`, but it returns as soon as the job is stored, and prints\n"
            "the job's id. The results are kept until `inspan forget`.\n\n"
            "Examples:\n"
            "  inspan submit --name align --lines samples.txt -- ./align {}\n"
            "  inspan submit --name count --after-each align -- ./count {.}.bam\n"
            "  inspan submit --after count -- ./summarise\n",
        .body = submit,
    };
    return request_main(&requester, argc, argv);
}
