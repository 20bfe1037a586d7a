/* ensemble RUNS SEED [continue|stop|ignore]
 *
 * An ensemble of stochastic predator-prey simulations (Lotka-Volterra, by Gillespie's method). Each
 * run's random numbers follow from the seed and its index alone, so the output is the same on any
 * cluster. In some runs the predators die out and the prey outgrow the model: those runs fail, and
 * the last argument says what that means for the ensemble. */
#include <inspan.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DURATION 50.0
#define MOST_PREY 20000

struct populations {
    uint64_t prey, predators;
};

struct ensemble {
    uint64_t runs, seed;
    uint64_t finished, failed;
    double prey_sum;
};

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Above 0, and at most 1. */
static double uniform(uint64_t *state)
{
    return (double)((next_random(state) >> 11) + 1) * 0x1p-53;
}

static int work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    uint64_t random;
    memcpy(&random, package.data, sizeof random);
    struct populations now = {100, 100};
    for (double time = 0; now.prey + now.predators > 0;) {
        const double birth = (double)now.prey, death = (double)now.predators;
        const double kill = birth * death / 100, rate = birth + kill + death;
        time -= log(uniform(&random)) / rate;
        if (time > DURATION)
            break;
        const double event = uniform(&random) * rate;
        if (event <= birth)
            now.prey++;
        else if (event <= birth + kill)
            now = (struct populations){now.prey - 1, now.predators + 1};
        else
            now.predators--;
        if (now.prey > MOST_PREY)
            return inspan_fail(task, "the prey outgrew the model at t = %.2f", time);
    }
    return inspan_append(result, &now, sizeof now);
}

static int build(void *user, uint64_t index, inspan_buffer *package)
{
    const struct ensemble *ensemble = user;
    if (index == ensemble->runs)
        return INSPAN_END;
    uint64_t state = ensemble->seed;
    state = next_random(&state) ^ index;
    const uint64_t seed = next_random(&state);
    return inspan_append(package, &seed, sizeof seed);
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    struct ensemble *ensemble = user;
    struct populations end;
    memcpy(&end, result.data, sizeof end);
    ensemble->finished++;
    ensemble->prey_sum += (double)end.prey;
    return printf("%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", index, end.prey, end.predators) < 0;
}

static int failed(void *user, uint64_t index, const inspan_failure *failure)
{
    ((struct ensemble *)user)->failed++;
    fprintf(stderr, "run %" PRIu64 " failed: %s\n", index, failure->message);
    return 0;
}

static bool read_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && !*end;
}

static bool read_level(const char *text, inspan_on_error *level)
{
    static const char *const names[] = {
        [INSPAN_CONTINUE] = "continue", [INSPAN_STOP] = "stop", [INSPAN_IGNORE] = "ignore"};
    for (*level = INSPAN_CONTINUE; *level <= INSPAN_IGNORE; ++*level)
        if (!text || strcmp(text, names[*level]) == 0)
            return true;
    return false;
}

int main(int argc, char **argv)
{
    inspan_serve(&(inspan_program){.work = work});

    struct ensemble ensemble = {0};
    inspan_job job = {.build = build, .process = process, .failed = failed, .user = &ensemble};
    if (argc < 3 || argc > 4 || !read_number(argv[1], &ensemble.runs) ||
        !read_number(argv[2], &ensemble.seed) || !read_level(argv[3], &job.on_error)) {
        fputs("usage: ensemble RUNS SEED [continue|stop|ignore]\n", stderr);
        return 2;
    }
    job.total = ensemble.runs;

    puts("run\tprey\tpredators");
    inspan_error error;
    const int code = inspan_run(&job, &error);
    fprintf(stderr, "%" PRIu64 " runs finished, with %.1f prey on average; %" PRIu64 " failed\n",
            ensemble.finished,
            ensemble.finished ? ensemble.prey_sum / (double)ensemble.finished : 0, ensemble.failed);
    if (code != 0)
        fprintf(stderr, "ensemble: %s\n", error.message);
    if (fflush(stdout) != 0) {
        perror("ensemble");
        return 1;
    }
    return code ? inspan_exit_status(&error) : 0;
}
