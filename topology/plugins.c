#include "topology/plugins.h"

#include <stdlib.h>

void plugins_avoid(void)
{
    /* This is for components that are built in. With it, hwloc would ignore these others. */
    if (!getenv("HWLOC_SYNTHETIC") && !getenv("HWLOC_XMLFILE") && !getenv("HWLOC_FSROOT"))
        setenv("HWLOC_COMPONENTS", "-gl,-opencl,-cuda,-nvml,-rsmi,-levelzero", 0);
    /* hwloc also reads XML and PCI without their plug-ins, whose libraries are slow to load. */
    setenv("HWLOC_PLUGINS_BLACKLIST",
           "hwloc_gl,hwloc_opencl,hwloc_cuda,hwloc_nvml,hwloc_rsmi,hwloc_levelzero,"
           "hwloc_xml_libxml,hwloc_pci",
           0);
}
