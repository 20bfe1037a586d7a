executable('coexpress-matrix', 'generate.c', dependencies: m)

# Each file comes after those that it includes.
coexpress_kernel = custom_target(
  'kernel.inc',
  input: [
    'pair/dialect.h',
    'pair/maths.h',
    'pair/study.h',
    'pair/moments.h',
    'pair/samples.h',
    'pair/mixture.h',
    'pair/clusters.h',
    'pair/pair.h',
    'pair/kernel.cl',
  ],
  output: 'kernel.inc',
  command: [find_program('embed'), '@INPUT@'],
  capture: true,
)

executable(
  'coexpress',
  'cell.c',
  'cpu.c',
  'gpu.c',
  'main.c',
  'matrix.c',
  'options.c',
  'package.c',
  'prepare.c',
  'table.c',
  coexpress_kernel,
  # Without contraction CPU lanes round as OpenCL lanes do. No vector is passed between objects,
  # so the warning about their calling convention does not apply.
  c_args: ['-ffp-contract=off', '-fno-math-errno', '-Wno-psabi'],
  dependencies: [libinspan, cc.find_library('csv', has_headers: 'csv.h'), m, opencl, popt],
)
