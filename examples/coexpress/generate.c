/* coexpress-matrix GENES SAMPLES [SEED]: makes up an expression matrix. A gene's name tells what
 * was planted:
 *
 *   moduleM_N     follows module M, up or down, and lacks a few values
 *   noise_N       follows nothing, and lacks a few values
 *   mixA_N mixB_N rise together in the control samples; are both higher in the treated samples,
 *                 where one falls as the other rises */
#include "die.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>

#define GENES_PER_MIXTURE 20
#define GENES_PER_MODULE 40
#define MISSING_SHARE 0.02

static double gaussian(void)
{
    const double radius = sqrt(-2 * log(1 - drand48()));
    return radius * cos(2 * M_PI * drand48());
}

static void draw(double *values, long count)
{
    for (long i = 0; i < count; i++)
        values[i] = gaussian();
}

/* A unit Gaussian whose correlation with `leader` is r. */
static double following(double leader, double r)
{
    return r * leader + sqrt(1 - r * r) * gaussian();
}

static bool is_treated(long sample)
{
    return sample % 2 == 1;
}

static void print_header(long samples)
{
    printf("gene");
    for (long i = 0; i < samples; i++)
        printf("\t%s%ld", is_treated(i) ? "treated" : "control", i / 2 + 1);
    putchar('\n');
}

static void print_follower(const double *leader, double r, long samples)
{
    const double level = 4 + 6 * drand48();
    const double spread = 0.5 + drand48();
    for (long i = 0; i < samples; i++)
        if (drand48() < MISSING_SHARE)
            printf("\tNA");
        else
            printf("\t%.4f", level + spread * following(leader[i], r));
    putchar('\n');
}

static void print_mixed(const double *leader, double r_control, double r_treated, long samples)
{
    for (long i = 0; i < samples; i++)
        printf("\t%.4f", is_treated(i) ? 8 + 0.5 * following(leader[i], r_treated)
                                       : 3 + 0.5 * following(leader[i], r_control));
    putchar('\n');
}

static void print_genes(long genes, long samples)
{
    const long modules = genes / GENES_PER_MODULE + 1;
    double *leaders = or_die(calloc((size_t)(modules + 1) * (size_t)samples, sizeof *leaders));
    double *mixture = leaders + modules * samples;
    draw(leaders, modules * samples);
    for (long gene = 0; gene < genes; gene++) {
        if (gene % GENES_PER_MIXTURE == 0) {
            printf("mixA_%ld", gene / GENES_PER_MIXTURE);
            draw(mixture, samples);
            print_mixed(mixture, 1, 1, samples);
        } else if (gene % GENES_PER_MIXTURE == 1) {
            printf("mixB_%ld", gene / GENES_PER_MIXTURE);
            print_mixed(mixture, 0.9, -0.9, samples);
        } else if (gene % 4 == 3) {
            printf("noise_%ld", gene);
            print_follower(leaders, 0, samples);
        } else {
            const long module = lrand48() % modules;
            const double strength = 0.75 + 0.2 * drand48();
            printf("module%ld_%ld", module, gene);
            print_follower(leaders + module * samples, gene % 5 ? strength : -strength, samples);
        }
    }
    free(leaders);
}

static long parse(const char *what, const char *text, long least)
{
    char *end;
    const long number = strtol(text, &end, 10);
    if (end == text || *end || number < least || number > 1000000000)
        errx(EXIT_USAGE, "%s is a whole number from %ld to a billion, not '%s'", what, least, text);
    return number;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4)
        errx(EXIT_USAGE, "usage: coexpress-matrix GENES SAMPLES [SEED] > matrix.tsv");
    const long genes = parse("GENES", argv[1], 1);
    const long samples = parse("SAMPLES", argv[2], 1);
    srand48(argc == 4 ? parse("SEED", argv[3], 0) : 1);
    print_header(samples);
    print_genes(genes, samples);
    if (ferror(stdout) || fclose(stdout) != 0)
        err(EXIT_FAILURE, "cannot write the matrix");
    return EXIT_SUCCESS;
}
