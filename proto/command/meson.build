command_schema = custom_target(
  input: 'command.proto',
  output: ['command.pb-c.c', 'command.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

command_proto = declare_dependency(
  sources: command_schema[1],
  dependencies: proto,
  link_with: static_library(
    'command',
    'command.c',
    'lookup.c',
    'package.c',
    'pattern.c',
    'result.c',
    'script.c',
    'shell.c',
    'strings.c',
    'syntax.c',
    'values.c',
    command_schema,
    dependencies: proto,
    kwargs: internal,
  ),
)
