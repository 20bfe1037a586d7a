inputs_dependencies = [common, cc.find_library('csv', has_headers: 'csv.h'), jansson]

inputs = declare_dependency(
  dependencies: inputs_dependencies,
  link_with: static_library(
    'inputs',
    'array.c',
    'cells.c',
    'delimited.c',
    'feed.c',
    'inputs.c',
    'jsonl.c',
    'lines.c',
    'splitter.c',
    'steps.c',
    'survey.c',
    'sweep.c',
    'table.c',
    dependencies: inputs_dependencies,
    kwargs: internal,
  ),
)
