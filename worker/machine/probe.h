/* Asking the OpenCL drivers for their devices. They run in a child, since a driver can crash, hang
 * or start threads; whatever goes wrong ends as a note and no devices. */
#pragma once

#include "worker/machine/visibility.h"

#include <sys/types.h>

#define PROBE_ARGUMENT "--probe-opencl"
#define PROBE_FD 3

struct probed_device {
    char name[128];
    char platform_name[256];
    char bus[24];      /* or "" */
    char uuid[40];     /* or "" */
    char address[40];  /* what <inspan/opencl.h> finds it by, or "" */
    unsigned twin;     /* how many earlier devices of its platform answer to that address */
    unsigned platform; /* an index */
    enum vendor vendor;
    bool native; /* the platform is that vendor's own, and so obeys its variable */
    bool cpu;
    uint64_t memory;
};

/* The child is the same program, and writes this as it is. */
struct probe_report {
    char note[256];
    unsigned count;
    struct probed_device devices[INVENTORY_MAX_DEVICES];
};

struct probe {
    pid_t pid; /* 0 unless the child runs */
    int fd;
    uint64_t started_ns;
    struct probe_report report;
};

/* `probe` is zeroed. Starts no child if it could find nothing. */
void probe_start(struct probe *probe, enum opencl_devices wanted,
                 const struct visibility *visibility);

/* Waits until the report is final. */
void probe_finish(struct probe *probe);

/* Ends the child, if it runs, and returns its wait status; -1 if that is not known. */
int probe_stop(struct probe *probe);
