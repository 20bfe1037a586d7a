# The examples use the public interface alone.
executable('sum', 'sum.c', dependencies: libinspan)
executable('async', 'async.c', dependencies: [libinspan, libuv])

subdir('coexpress')
