subdir('unit')
subdir('simulation')
subdir('programs')
if get_option('fuzz')
  subdir('fuzz')
endif

# Every test_*.py. Meson builds only what a test is known to need, so pytest builds the rest.
pytest = find_program('pytest-3', 'pytest', required: false, disabler: true)
test(
  'processes',
  pytest,
  args: ['--rebuild', '--junitxml', meson.project_build_root() / 'meson-logs' / 'pytest.xml'],
  env: {'INSPAN_BUILD': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'},
  workdir: meson.project_source_root(),
  suite: 'processes',
  is_parallel: false,
  timeout: 0,
)
