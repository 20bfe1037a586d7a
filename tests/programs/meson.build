# Programs that the tests of real processes run. They use the public interface alone.
checked = declare_dependency(
  include_directories: root,
  dependencies: [libinspan, jansson, popt, threads],
  sources: files(
    'checked/content.c',
    'checked/ledger.c',
    'checked/plan.c',
    'checked/rules.c',
    'checked/serve.c',
  ),
)

executable('stream', 'stream.c', dependencies: checked, kwargs: internal)
executable('stream-rebuilt', 'stream.c', c_args: '-DEDITION=2', dependencies: checked, kwargs: internal)
executable('async', 'async.c', dependencies: [checked, libuv], kwargs: internal)
executable('named', 'named.c', dependencies: [checked, libuv], kwargs: internal)
executable(
  'lanes',
  'lanes.c',
  include_directories: root,
  dependencies: [libinspan, jansson, opencl],
  kwargs: internal,
)
shared_module(
  'stand-in-icd',
  'stand_in_icd.c',
  name_prefix: '',
  dependencies: opencl.partial_dependency(compile_args: true),
  override_options: ['b_sanitize=none'],  # mpirun loads it too
  kwargs: internal,
)
