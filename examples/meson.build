# The examples use the public interface alone.
executable('sum', 'sum.c', dependencies: libinspan)
executable('async', 'async.c', dependencies: [libinspan, libuv])
executable('ensemble', 'ensemble.c', dependencies: [libinspan, m])

subdir('coexpress')
