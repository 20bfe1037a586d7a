# mypy: ignore-errors
"""For Spack 1.0. Copy this folder into a package repository; then, in a checkout of inspan:

spack dev-build inspan@0.1.0

libcsv must come from the system.
"""

from spack.package import depends_on, version
from spack_repo.builtin.build_systems.meson import MesonPackage


class Inspan(MesonPackage):
    """Runs streams of work on the cores and devices of a machine or a cluster."""

    manual_download = True

    version("0.1.0")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmocka", type="build")
    depends_on("meson@0.62:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.10:", type="build")
    depends_on("uthash", type="build")

    depends_on("mpi", type=("build", "link", "run"))
    depends_on("hwloc@2:")
    depends_on("jansson")
    depends_on("libuv@1.40:")
    depends_on("ocl-icd+headers")
    depends_on("openssl@1.1.1:")
    depends_on("popt")
    depends_on("protobuf-c@1.3:")
    depends_on("sqlite")
    depends_on("xxhash@0.8:")

    def setup_build_environment(self, env):
        # The build takes the mpirun that lies beside this.
        env.set("MPICC", self.spec["mpi"].mpicc)
