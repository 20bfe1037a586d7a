# The probe loads OpenCL at run time, and shares its way of naming devices with <inspan/opencl.h>.
machine_dependencies = [
  proto,
  topology,
  opencl.partial_dependency(compile_args: true),
  cc.find_library('dl'),
  declare_dependency(include_directories: include_directories('../../libclient/include')),
]

machine = declare_dependency(
  dependencies: machine_dependencies,
  link_with: static_library(
    'machine',
    'advert.c',
    'allocation.c',
    'cgroup.c',
    'devices.c',
    'divide.c',
    'drivers.c',
    'environment.c',
    'inventory.c',
    'placement.c',
    'probe.c',
    'probe_child.c',
    'system.c',
    'visibility.c',
    dependencies: machine_dependencies,
    kwargs: internal,
  ),
)
