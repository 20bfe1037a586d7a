subdir('inputs')
subdir('jobs')
subdir('scale')

# `inspan up` runs the mpirun that lies beside the compiler wrapper of the MPI that it was built
# with. Debian's plain "mpirun" is an alternative, which may be switched to another MPI.
fs = import('fs')
open_mpi_major = cc.get_define('OMPI_MAJOR_VERSION', prefix: '#include <mpi.h>', dependencies: mpi)
mpicc_path = run_command('sh', '-c', 'command -v "${MPICC:-mpicc}"', check: false).stdout().strip()
mpirun_path = 'mpirun'
foreach name : ['mpirun', open_mpi_major == '' ? 'mpirun.mpich' : 'mpirun.openmpi']
  if fs.is_absolute(mpicc_path) and fs.exists(fs.parent(mpicc_path) / name)
    mpirun_path = fs.parent(mpicc_path) / name
  endif
endforeach
summary('mpirun', mpirun_path)

inspan_cli = executable(
  'inspan',
  'cancel.c',
  'capacity.c',
  'down.c',
  'events.c',
  'forget.c',
  'join.c',
  'launch/command.c',
  'launch/environment.c',
  'launch/hostlist.c',
  'launch/inbox.c',
  'launch/island.c',
  'launch/launch.c',
  'launch/logfile.c',
  'launch/pbs.c',
  'launch/plan.c',
  'launch/probe.c',
  'launch/process.c',
  'launch/record.c',
  'launch/request.c',
  'launch/roster.c',
  'launch/scratch.c',
  'launch/settle.c',
  'launch/slurm.c',
  'launch/start.c',
  'launch/stop.c',
  'launch/supervisor.c',
  'launch/tenancy.c',
  'launch/watch.c',
  'launch/words.c',
  'look.c',
  'main.c',
  'options.c',
  'output.c',
  'query.c',
  'results.c',
  'retry.c',
  'run.c',
  'scale.c',
  'status.c',
  'submit.c',
  'topo.c',
  'units.c',
  'up.c',
  'wait.c',
  'workers.c',
  job_sources,
  scale_sources,
  c_args: [
    '-DMPIRUN_PATH="@0@"'.format(mpirun_path),
    '-DOPEN_MPI_MAJOR=@0@'.format(open_mpi_major == '' ? '0' : open_mpi_major),
  ],
  dependencies: [client, command_proto, inputs, jansson, m, popt, scale_decisions, plugins],
  install: true,
  kwargs: internal,
)

subdir('help')
