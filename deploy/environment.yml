# All that building and running inspan needs, without root. docs/deploy.md has the commands.
# Its Open MPI knows nothing of a site's network drivers: prefer the site's MPI module, if any.
name: inspan
channels:
  - conda-forge
dependencies:
  - c-compiler
  - cxx-compiler
  - meson
  - ninja
  - pkg-config
  - cmocka
  - jansson
  - libhwloc
  - libsqlite
  - libuv
  - libxml2-devel  # named by hwloc.pc
  - ocl-icd
  - opencl-headers
  - openmpi
  - openssl
  - popt
  - protobuf-c
  - xxhash
  - zlib  # named by libxml-2.0.pc
