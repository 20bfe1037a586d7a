custom_target(
  output: 'man1',
  command: [find_program('manual'), inspan_cli, inspand, '@OUTPUT@'],
  install: true,
  install_dir: get_option('mandir'),
)

install_data(
  'completion.bash',
  rename: 'inspan',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)
