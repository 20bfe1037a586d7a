/* Nodes that are made from a string, with their ranks in this one process. */
#pragma once

#include "tests/unit/sandbox.h"

#include "common/util.h"
#include "worker/machine/machine.h"

#define MOST_RANKS 8

struct node {
    unsigned count;
    struct inventory *ranks[MOST_RANKS];
    struct slice views[MOST_RANKS];
};

static inline void use_machine(const char *description)
{
    setenv("HWLOC_SYNTHETIC", description, 1);
}

/* The same, with PCI devices on buses 1 and 2 of the first socket, 3 and 4 of the second, … */
static inline void use_machine_with_buses(const char *description)
{
    hwloc_topology_t topology;
    char *xml;
    int size;
    hwloc_topology_init(&topology);
    assert_int_equal(hwloc_topology_set_synthetic(topology, description), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    assert_int_equal(hwloc_topology_export_xmlbuffer(topology, &xml, &size, 0), 0);
    FILE *file = fopen("machine.xml", "w");
    assert_non_null(file);
    unsigned bus = 1;
    for (char *rest = xml, *line; (line = strsep(&rest, "\n"));) {
        fprintf(file, "%s\n", line);
        for (int i = 0; i < 2 && strstr(line, "<object type=\"Package\""); i++)
            fprintf(file,
                    "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" "
                    "pci_type=\"0302 [10de:0000] [0000:0000] 00\"/>\n",
                    bus++);
    }
    fclose(file);
    hwloc_free_xmlbuffer(topology, xml);
    hwloc_topology_destroy(topology);
    setenv("HWLOC_XMLFILE", "machine.xml", 1);
}

/* Adds what a probe would report of a GPU; bus 0 is unknown. Platform 0 is the vendor's own. */
static inline struct probed_device *report_gpu(struct probe_report *report, enum vendor vendor,
                                               unsigned platform, unsigned bus)
{
    struct probed_device *device = &report->devices[report->count++];
    *device = (struct probed_device){.name = "Stand-in",
                                     .vendor = vendor,
                                     .platform = platform * (VENDOR_OTHER + 1) + vendor,
                                     .native = platform == 0 && vendor != VENDOR_OTHER};
    snprintf(device->platform_name, sizeof device->platform_name, "P%u", device->platform);
    if (bus) {
        snprintf(device->bus, sizeof device->bus, "0000:%02x:00.0", bus);
        snprintf(device->address, sizeof device->address, "0000:%02x:00.0", bus);
    }
    for (const struct probed_device *other = report->devices; other < device && !bus; other++)
        device->twin += other->platform == device->platform;
    return device;
}

/* Adds a rank that sees the present environment, and the devices of `report` unless it is NULL. */
static inline void node_add(struct node *node, const struct probe_report *report)
{
    struct inventory *rank = inventory_begin(OPENCL_NONE);
    if (report)
        rank->probe.report = *report;
    assert_int_equal(inventory_view(rank, &node->views[node->count], NULL), 0);
    node->ranks[node->count++] = rank;
}

static inline void node_settle(struct node *node)
{
    for (unsigned i = 0; i < node->count; i++)
        assert_int_equal(inventory_settle(node->ranks[i], node->views, node->count, i, NULL), 0);
}

static inline struct node node_of(unsigned ranks, const struct probe_report *report)
{
    struct node node = {0};
    while (node.count < ranks)
        node_add(&node, report);
    node_settle(&node);
    return node;
}

static inline void node_fini(struct node *node)
{
    for (unsigned i = 0; i < node->count; i++) {
        inventory_destroy(node->ranks[i]);
        slice_release(&node->views[i]);
    }
}

/* Builds a line to compare with. It holds until the next call with `first`. */
__attribute__((format(printf, 2, 3))) static inline const char *say(bool first, const char *format,
                                                                    ...)
{
    static char line[4096];
    const size_t used = first ? 0 : strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof line - used, format, arguments);
    va_end(arguments);
    return line;
}

/* Each rank's CPUs and device ids, as in "0-1[2] 2-3[3,4] 4-5"; "-" for no CPUs. Ends the node. */
static inline const char *outcome(struct node node)
{
    const char *line = say(true, "%s", "");
    for (unsigned i = 0; i < node.count; i++) {
        const Wire__Advert *advert = inventory_advert(node.ranks[i]);
        say(false, "%s%s", i ? " " : "", advert->cores ? advert->cpus : "-");
        for (size_t j = 0; j < advert->n_devices; j++)
            say(false, "%s%s%s", j ? "," : "[", advert->devices[j]->id,
                j + 1 == advert->n_devices ? "]" : "");
    }
    node_fini(&node);
    return line;
}
