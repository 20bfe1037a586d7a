# The decisions, which the unit tests link too.
scale_decisions = declare_dependency(
  sources: files('demand.c', 'policy.c'),
  dependencies: [common, jansson, m],
)
scale_sources = files('holdings.c', 'pbs.c', 'queue.c', 'scaler.c', 'script.c', 'slurm.c', 'tool.c')
