schema = custom_target(
  input: 'inspan.proto',
  output: ['inspan.pb-c.c', 'inspan.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

proto = declare_dependency(
  sources: schema[1],
  dependencies: [common, protobuf_c],
  link_with: static_library(
    'proto',
    'batch.c',
    'frame.c',
    'range.c',
    schema,
    dependencies: [common, protobuf_c],
    kwargs: internal,
  ),
)

subdir('command')
