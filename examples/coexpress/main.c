/* coexpress: a gene co-expression network, on all the CPUs and GPUs of a cluster.
 *
 * The client reads the matrix and shares it, cuts the pairs of genes into runs, and prints the
 * results in order. See docs/coexpress.md. */
#include "die.h"
#include "lanes.h"
#include "options.h"
#include "package.h"
#include "prepare.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

struct network {
    const struct study *study;
    struct tally tally;
    int write_error; /* an errno */
};

static int setup(inspan_task *task, void **state)
{
    return inspan_task_gpus(task) > 0 ? gpu_setup(task, state) : cpu_setup(task, state);
}

static void teardown(inspan_task *task, void *state)
{
    if (inspan_task_gpus(task) > 0)
        gpu_teardown(state);
    else
        cpu_teardown(state);
}

static int build(void *user, uint64_t index, inspan_buffer *package)
{
    const struct study *study = ((const struct network *)user)->study;
    const uint64_t pairs = pairs_among(study->genes);
    const uint64_t length = run_length(study);
    struct run run = {index * length, length};
    if (run.first >= pairs)
        return INSPAN_END;
    if (run.count > pairs - run.first)
        run.count = pairs - run.first;
    return inspan_append(package, &run, sizeof run);
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    struct network *network = user;
    struct tally tally;
    const size_t size = result.size - sizeof tally;
    memcpy(&tally, (const char *)result.data + size, sizeof tally);
    network->tally.edges += tally.edges;
    network->tally.cpu_pairs += tally.cpu_pairs;
    network->tally.opencl_pairs += tally.opencl_pairs;
    if (fwrite(result.data, 1, size, stdout) != size)
        network->write_error = errno;
    return ferror(stdout);
}

static int run_job(struct network *network, const struct options *options, inspan_error *error)
{
    const struct study *study = network->study;
    const inspan_needs only = {.gpus = options->devices == DEVICES_GPU};
    const inspan_job job = {
        .build = build,
        .process = process,
        .user = network,
        .shared = {study, study->size},
        .name = options->name,
        .total = (pairs_among(study->genes) + run_length(study) - 1) / run_length(study),
        .on_error = INSPAN_STOP,
        .alternatives = options->devices == DEVICES_AUTO ? NULL : &only,
        .alternative_count = options->devices == DEVICES_AUTO ? 0 : 1,
    };
    return inspan_run(&job, error);
}

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Returns the exit status. */
static int print_network(const struct study *study, const struct options *options)
{
    struct network network = {.study = study};
    const double start_s = now_s();
    inspan_error error;
    int code = 0;
    if (fputs(edges_header(study), stdout) == EOF || fflush(stdout) != 0)
        network.write_error = errno;
    else
        code = run_job(&network, options, &error);
    if (fclose(stdout) != 0 && !network.write_error)
        network.write_error = errno;

    if (network.write_error) {
        warnx("cannot write the edges: %s", strerror(network.write_error));
        return EXIT_FAILURE;
    }
    if (code != 0) {
        warnx("%s", error.message);
        return inspan_exit_status(&error);
    }
    warnx("%u genes, %u samples, %" PRIu64 " edges in %.2f s; %" PRIu64
          " pairs on CPU lanes, %" PRIu64 " on OpenCL lanes",
          study->genes, study->samples, network.tally.edges, now_s() - start_s,
          network.tally.cpu_pairs, network.tally.opencl_pairs);
    return EXIT_SUCCESS;
}

int main(int argc, const char **argv)
{
    inspan_serve(&(inspan_program){
        .work = cpu_work,
        .work_gpu = gpu_work,
        .setup = setup,
        .teardown = teardown,
    });

    struct options options = options_parse(argc, argv);
    struct matrix matrix = matrix_read(options.matrix);
    struct study *study = prepare_study(&matrix, options.settings);
    matrix_fini(&matrix);
    if (study->samples < options.settings.min_samples)
        warnx("the matrix has %u samples, but an edge needs %u; lower --min-samples",
              study->samples, options.settings.min_samples);

    const int status = print_network(study, &options);
    free(study);
    options_fini(&options);
    return status;
}
