install_headers('include/inspan.h')
install_headers('include/inspan/async.h', 'include/inspan/opencl.h', subdir: 'inspan')

public_headers = include_directories('include', '../common/include')

client_dependencies = [transport, libcrypto, threads, cc.find_library('dl', required: false)]
client_library = static_library(
  'client',
  'async.c',
  'buffer.c',
  'client.c',
  'delivery.c',
  'deputy.c',
  'program.c',
  'progress.c',
  'query.c',
  'run.c',
  'serve.c',
  'spec.c',
  'starter.c',
  'stream.c',
  'task.c',
  'version.c',
  include_directories: public_headers,
  dependencies: client_dependencies,
  kwargs: internal,
)

# With the internals, for inspan's own programs.
client = declare_dependency(
  include_directories: public_headers,
  dependencies: client_dependencies,
  link_with: client_library,
)

libinspan = declare_dependency(
  include_directories: public_headers,
  link_with: shared_library(
    'inspan',
    objects: client_library.extract_all_objects(recursive: false),
    dependencies: client_dependencies,
    link_args: '-Wl,--exclude-libs,ALL',
    version: meson.project_version(),
    install: not get_option('wheel'),
  ),
)

# Relative to itself, so that an installed tree can be moved.
to_prefix = ['..']
foreach part : get_option('libdir').split('/')
  to_prefix += '..'
endforeach
package_facts = {
  'to_prefix': '/'.join(to_prefix),
  'libdir': get_option('libdir'),
  'includedir': get_option('includedir'),
  'version': meson.project_version(),
}
configure_file(
  input: 'inspan.pc.in',
  output: 'inspan.pc',
  configuration: package_facts,
  install_dir: get_option('libdir') / 'pkgconfig',
)
subdir('cmake')
