/* The command line. */
#ifndef COEXPRESS_OPTIONS_H
#define COEXPRESS_OPTIONS_H

#include "pair/study.h"

enum devices {
    DEVICES_AUTO,
    DEVICES_CPU,
    DEVICES_GPU,
};

struct options {
    char *matrix;
    char *name; /* or NULL */
    enum devices devices;
    struct settings settings;
};

/* Bad usage ends the program with a message and EXIT_USAGE. */
struct options options_parse(int argc, const char **argv);
void options_fini(struct options *options);

#endif
