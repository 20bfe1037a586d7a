"""The installed tree, as a user's build and shell see it."""

import re
import shlex
import shutil

import pytest

SUM = f"{sum(n * n for n in range(10**6))}\n"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]

# A sanitizer build needs its runtime in every program, and exports more.
pytestmark = pytest.mark.unsanitized


@pytest.fixture
def prefix(sandbox, tree):
    """A copy of the installed tree, which is the only one that the environment names."""
    prefix = sandbox.work / "moved"
    shutil.copytree(tree.prefix, prefix, symlinks=True)
    sandbox.env["PATH"] = sandbox.env["PATH"].replace(str(tree.prefix), str(prefix))
    sandbox.env["PKG_CONFIG_PATH"] = str(prefix / tree.lib.relative_to(tree.prefix) / "pkgconfig")
    return prefix


def build(sandbox, compiler, *words, packages=("inspan",)):
    flags = shlex.split(sandbox.run("pkg-config", "--cflags", "--libs", *packages).stdout)
    sandbox.run(compiler, *words, *flags)


def libraries(sandbox, path):
    """All that the loader brings in, by name, and where it finds them."""
    return dict(re.findall(r"(\S+) => (.*?)(?: \(0x|$)", sandbox.run("ldd", path).stdout, re.M))


def test_the_short_program_builds_and_runs(sandbox, tree, prefix):
    build(sandbox, "cc", tree.source / "examples/sum.c")
    assert sandbox.run("./a.out").stdout == SUM


def test_a_moved_tree_uses_only_its_own_programs(sandbox, tree, stream, prefix):
    """Even when its bin is not on PATH."""
    build(sandbox, "cc", tree.source / "examples/sum.c")
    library = libraries(sandbox, "./a.out")["libinspan.so.0"]
    assert library.startswith(str(prefix))

    env = {"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": library.rpartition("/")[0]}
    job = stream.spawn("work,log=in,await=go", env=env)
    stream.wait_for_log("in")
    for name in ("inspan", "inspand"):
        (pid,) = sandbox.processes(name)
        assert (prefix / "bin" / name).samefile(f"/proc/{pid}/exe")
    stream.release("go")
    job.wait()


def test_a_moved_tree_starts_several_ranks(sandbox, tree, cluster, prefix):
    assert (
        libraries(sandbox, prefix / "bin/inspan")
        .get("libinspan.so.0", str(prefix))
        .startswith(str(prefix))
    )
    pid = cluster(ranks=2).status()["broker"]["pid"]
    assert (prefix / "bin/inspand").samefile(f"/proc/{pid}/exe")
    assert sandbox.run(tree.sum).stdout == SUM


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c11"), ("c++", "c++17")])
def test_each_header_stands_alone(sandbox, prefix, compiler, language):
    headers = [path.relative_to(prefix / "include") for path in prefix.glob("include/**/*.h")]
    assert {"inspan.h", "inspan/async.h", "inspan/opencl.h"} <= set(map(str, headers))
    source = sandbox.work / ("header.c" if language == "c11" else "header.cpp")
    for header in headers:
        source.write_text(f"#include <{header}>\nint main(void) {{ return 0; }}\n")
        build(sandbox, compiler, f"-std={language}", *STRICT, "-fsyntax-only", source)


def test_a_cpp_program_builds_and_runs(sandbox, tree, prefix):
    build(sandbox, "c++", "-std=c++17", *STRICT, tree.source / "tests/programs/sum.cpp")
    assert sandbox.run("./a.out").stdout == SUM


def test_the_versions_agree(sandbox, prefix):
    version = sandbox.run("pkg-config", "--modversion", "inspan").stdout.strip()
    for program in ("inspan", "inspand"):
        assert version in sandbox.run(program, "--version").stdout.split()


def test_the_library_exports_what_is_listed(sandbox, tree):
    nm = ["nm", "--dynamic", "--defined-only", "--format=posix", tree.lib / "libinspan.so"]
    exported = sorted(line.split()[0] for line in sandbox.run(*nm).stdout.splitlines())
    assert exported == (tree.source / "tests/exports.txt").read_text().split()


@pytest.mark.parametrize("what", ["library", "command line", "program"])
def test_clients_link_neither_mpi_nor_opencl(sandbox, tree, what):
    paths = {"library": tree.lib / "libinspan.so", "command line": tree.bin / "inspan"}
    names = libraries(sandbox, paths.get(what, tree.sum))
    assert any(name.startswith("libuv") for name in names)
    assert [name for name in names if re.search("mpi|open-pal|pmix|OpenCL", name)] == []
