# For the interpreter that runs meson; pip builds it for its own.
python = import('python').find_installation(required: get_option('python'))
if not python.found()
  subdir_done()
endif
python_headers = python.dependency(
  version: '>=3.10',
  include_type: 'system',
  required: get_option('python'),
)
if not python_headers.found()
  subdir_done()
endif

python.extension_module(
  '_native',
  'native/block.c',
  'native/codec.c',
  'native/connection.c',
  'native/job.c',
  'native/module.c',
  'native/serve.c',
  'native/stream.c',
  c_args: '-DPY_SSIZE_T_CLEAN',
  dependencies: [client, python_headers],
  link_args: '-Wl,--exclude-libs,ALL',
  install: true,
  subdir: 'inspan',
  kwargs: internal,
)

python.install_sources(
  'inspan/__init__.py',
  'inspan/_calls.py',
  'inspan/_canonical.py',
  'inspan/_errors.py',
  'inspan/_executor.py',
  'inspan/_functions.py',
  'inspan/_future.py',
  'inspan/_job.py',
  'inspan/_maps.py',
  'inspan/_modules.py',
  'inspan/_native.pyi',
  'inspan/_pickling.py',
  'inspan/_scaler.py',
  'inspan/_serve.py',
  'inspan/_session.py',
  'inspan/_terms.py',
  'inspan/joblib.py',
  'inspan/py.typed',
  pure: false,
  subdir: 'inspan',
)
