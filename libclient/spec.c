#include "libclient/spec.h"

#include "common/error.h"
#include "libclient/program.h"
#include "proto/claims.h"
#include "transport/digest.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

_Static_assert(INSPAN_MAX_ALTERNATIVES == LIMIT_VARIANTS, "the public limit is the protocol's");

/* A message under construction, and what it points to. */
struct draft {
    Wire__Job job;
    Wire__Needs needs[LIMIT_VARIANTS], *variants[LIMIT_VARIANTS];
    uint8_t digest[DIGEST_BYTES];
    char path[PATH_MAX];
    char *command_line;
    char **own_arguments;
};

static int add_variant(struct draft *draft, const inspan_needs *needs, inspan_error *error)
{
    const enum level within = needs->within ? level_parse(needs->within) : LEVEL_NODE;
    if (within == LEVEL_COUNT)
        return error_set(error, INSPAN_EINVAL, "`within` is '%s', and must be one of " LEVEL_NAMES,
                         needs->within);
    const bool sane = needs->gpus == 0 || (needs->gpus >= 1.0 / MILLI && needs->gpus <= MILLI);
    const uint32_t milli_gpus = sane ? (uint32_t)(needs->gpus * MILLI + 1e-6) : 0;
    if (!sane || (milli_gpus > MILLI && milli_gpus % MILLI != 0))
        return error_set(error, INSPAN_EINVAL,
                         "`gpus` is %g, and must be a whole number or lie between 0.001 and 1",
                         needs->gpus);
    const size_t place = draft->job.n_variants++;
    draft->needs[place] =
        *MESSAGE(Needs, needs, .cores = MAX(needs->cores, 1), .milli_gpus = milli_gpus,
                 .memory = needs->memory, .within = within);
    draft->variants[place] = &draft->needs[place];
    return 0;
}

static int add_alternatives(struct draft *draft, const inspan_job *job, inspan_error *error)
{
    if (job->alternative_count > LIMIT_VARIANTS || !job->alternatives)
        return error_set(error, INSPAN_EINVAL, "`alternatives` must hold 1 to %d needs",
                         LIMIT_VARIANTS);
    int code = 0;
    for (size_t i = 0; i < job->alternative_count && code == 0; i++)
        code = add_variant(draft, &job->alternatives[i], error);
    return code;
}

static int add_needs(struct draft *draft, const inspan_job *job, inspan_error *error)
{
    const inspan_program *program = job->program ? NULL : program_served();
    inspan_needs needs = job->needs;
    if (!program || !program->work_gpu)
        return add_variant(draft, &needs, error);
    if (program->work) {
        needs.gpus = 0;
        const int code = add_variant(draft, &needs, error);
        if (code != 0)
            return code;
    }
    needs.gpus = job->needs.gpus != 0 ? job->needs.gpus : 1;
    return add_variant(draft, &needs, error);
}

static int read_own_arguments(struct draft *draft, inspan_error *error)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return error_system(error, "cannot read this program's arguments");
    size_t size = 0;
    FILE *copy = open_memstream(&draft->command_line, &size);
    size_t count = 0;
    for (int byte; copy && (byte = getc_unlocked(file)) != EOF; count += byte == 0)
        putc_unlocked(byte, copy);
    fclose(file);
    if (!copy || fclose(copy) != 0 || !(draft->own_arguments = calloc(count + 1, sizeof(char *))))
        return error_no_memory(error);
    char *argument = draft->command_line;
    for (size_t i = 0; i < count; i++, argument += strlen(argument) + 1)
        draft->own_arguments[i] = argument;
    draft->job.arguments = draft->own_arguments;
    draft->job.n_arguments = count;
    return 0;
}

static int use_own_program(struct draft *draft, inspan_error *error)
{
    const inspan_program *program = program_served();
    if (!program)
        return error_set(error, INSPAN_EINVAL,
                         "this program cannot submit itself, because workers would run its main: "
                         "call inspan_serve first");
    if (!program->work && !program->work_gpu)
        return error_set(error, INSPAN_EINVAL, "inspan_serve was given no `work`");
    size_t size = sizeof draft->path;
    if (uv_exepath(draft->path, &size) != 0)
        return error_system(error, "cannot find this program's file");
    /* That is how the kernel marks a file that was replaced; the digest tells if it differs. */
    static const char deleted[] = " (deleted)";
    if (size > strlen(deleted) && strcmp(draft->path + size - strlen(deleted), deleted) == 0)
        draft->path[size - strlen(deleted)] = '\0';
    draft->job.path = draft->path;
    draft->job.check_digest = true;
    draft->job.libraries = program_libraries();
    draft->job.program_digest = (ProtobufCBinaryData){DIGEST_BYTES, draft->digest};
    const int code = program_digest(draft->digest, error);
    return code != 0 ? code : read_own_arguments(draft, error);
}

static size_t count_words(const char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

/* The program may exist on the workers only; then there is no digest, and they will tell. */
static int use_other_program(struct draft *draft, const char *const *program, inspan_error *error)
{
    if (!program[0] || !strchr(program[0], '/'))
        return error_set(error, INSPAN_EINVAL, "`program` must start with a path, such as ./work");
    draft->job.path = (char *)program[0];
    draft->job.arguments = (char **)program;
    draft->job.n_arguments = count_words(program);
    if (digest_file(program[0], draft->digest, NULL) == 0)
        draft->job.program_digest = (ProtobufCBinaryData){DIGEST_BYTES, draft->digest};
    return 0;
}

static int use_interpreter(struct draft *draft, const Wire__Job *given)
{
    draft->job.path = given->path;
    draft->job.arguments = given->arguments;
    draft->job.n_arguments = given->n_arguments;
    draft->job.environment = given->environment;
    draft->job.n_environment = given->n_environment;
    draft->job.facts = given->facts;
    draft->job.n_facts = given->n_facts;
    draft->job.facts_cover_shared = true;
    draft->job.limit = given->limit;
    return 0;
}

static int check(const inspan_job *job, inspan_error *error)
{
    if (getenv(EXECUTOR_VARIABLE))
        return error_set(error, INSPAN_EINVAL,
                         "a worker started this program, but it did not call inspan_serve first");
    if (job->shared.size > LIMIT_ITEM_BYTES)
        return error_set(error, INSPAN_ELIMIT,
                         "the shared data has %zu bytes, and the limit is 1 GiB", job->shared.size);
    if (job->shared.size && !job->shared.data)
        return error_set(error, INSPAN_EINVAL, "`shared` has a size but no data");
    if ((unsigned)job->warn_signal >= NSIG)
        return error_set(error, INSPAN_EINVAL, "`warn_signal` is %d, which is no signal",
                         job->warn_signal);
    if ((unsigned)job->on_error > INSPAN_IGNORE)
        return error_set(error, INSPAN_EINVAL, "`on_error` is %d, which means nothing",
                         (int)job->on_error);
    return 0;
}

static int fill(struct draft *draft, const inspan_job *job, const Wire__Job *given,
                inspan_error *error)
{
    draft->job = *MESSAGE(Job, job, .name = (char *)job->name, .variants = draft->variants,
                          .retries = job->retries, .timeout_ms = job->timeout_ms,
                          .on_error = job->on_error, .priority = job->priority, .total = job->total,
                          .shared_per_numa = job->shared_per_numa, .take_over = job->take_over,
                          .expected_ms = job->expected_ms,
                          .warn_signal = (uint32_t)job->warn_signal, .warn_ms = job->warn_ms);
    const int code = given          ? use_interpreter(draft, given)
                     : job->program ? use_other_program(draft, job->program, error)
                                    : use_own_program(draft, error);
    if (code != 0)
        return code;
    return job->alternative_count ? add_alternatives(draft, job, error)
                                  : add_needs(draft, job, error);
}

int spec_complete(const Wire__Job *given, Wire__Job **spec, inspan_error *error)
{
    Wire__Job job = *given;
    uint8_t id[JOB_ID_BYTES];
    char directory[PATH_MAX];
    if (uv_random(NULL, NULL, id, sizeof id, 0, NULL) != 0)
        return error_system(error, "cannot get random bytes");
    job.id = (ProtobufCBinaryData){sizeof id, id};
    if (!(job.directory && job.directory[0]) &&
        !(job.directory = getcwd(directory, sizeof directory)))
        return error_set(error, INSPAN_EINVAL, "cannot find the working directory: %s",
                         strerror(errno));
    if (job.n_environment == 0 && !job_is_read(&job)) {
        job.environment = environ;
        job.n_environment = count_words((const char *const *)environ);
    }
    if (job.name && job.name != protobuf_c_empty_string && !job_name_valid(job.name))
        return error_set(
            error, INSPAN_EINVAL,
            "a job's name becomes a folder's, so it must have 1 to %d bytes and no '/'",
            LIMIT_NAME_BYTES);
    if (wire__job__get_packed_size(&job) > LIMIT_MESSAGE_BYTES - KIB)
        return error_set(error, INSPAN_ELIMIT,
                         "the arguments and environment are larger than the limit of 16 MiB");
    return (*spec = message_copy(&job.base)) ? 0 : error_no_memory(error);
}

int spec_create(const inspan_job *job, Wire__Job **spec, inspan_error *error)
{
    return spec_create_for(job, NULL, spec, error);
}

int spec_create_for(const inspan_job *job, const Wire__Job *given, Wire__Job **spec,
                    inspan_error *error)
{
    struct draft draft = {0};
    int code = check(job, error);
    if (code == 0)
        code = fill(&draft, job, given, error);
    if (code == 0)
        code = spec_complete(&draft.job, spec, error);
    free(draft.own_arguments);
    free(draft.command_line);
    return code;
}
