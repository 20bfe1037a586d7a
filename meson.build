project(
  'inspan',
  'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'libdir=lib'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DINSPAN_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter',
  '-Wno-missing-field-initializers',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  language: 'c',
)

# Headers are named from the root, as in "common/spawn.h", so none hides one of the system's.
root = include_directories('.')
internal = {'implicit_include_directories': false, 'gnu_symbol_visibility': 'hidden'}

hwloc = dependency('hwloc', version: '>=2.0')
jansson = dependency('jansson')
libcrypto = dependency('libcrypto', version: '>=1.1.1')
libssl = dependency('libssl', version: '>=1.1.1')
libuv = dependency('libuv', version: '>=1.40')
m = cc.find_library('m')
mpi = dependency('mpi', language: 'c', method: 'config-tool')
opencl = dependency('OpenCL')
popt = dependency('popt')
protobuf_c = dependency('libprotobuf-c', version: '>=1.3')
sqlite = dependency('sqlite3')
threads = dependency('threads')

subdir('common')
subdir('proto')
subdir('transport')
subdir('topology')
subdir('libclient')
subdir('broker')
subdir('worker')
subdir('daemon')
subdir('cli')
subdir('libclient/python')
if get_option('wheel')
  subdir_done()
endif
subdir('libclient/fortran')
subdir('examples')
subdir('bench')
subdir('tests')
