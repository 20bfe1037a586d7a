"""Other build systems against the installed tree; and pip, which needs a package index."""

import os
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.cluster import machine

SUM = f"{sum(n * n for n in range(10**6))}\n"
BUILD_S = 900

pytestmark = pytest.mark.unsanitized

CMAKE = """
cmake_minimum_required(VERSION 3.13)
project(user C CXX Fortran)
find_package(inspan 99 QUIET)
if(inspan_FOUND)
  message(FATAL_ERROR "a later version was found")
endif()
find_package(inspan 0.1 REQUIRED)
add_executable(c sum.c)
add_executable(cpp sum.cpp)
add_executable(fortran sum.f90)
target_link_libraries(c inspan::inspan)
target_link_libraries(cpp inspan::inspan)
target_link_libraries(fortran inspan::fortran)
"""

MAIN_JOB = """
import inspan
with inspan.Executor() as pool:
    print(sum(pool.map(lambda n: n * n, range(10**6))))
"""


@pytest.fixture(autouse=True)
def two_cores(sandbox):
    sandbox.env |= machine(cores=2)


def test_cmake_builds_c_cpp_and_fortran_against_a_moved_tree(sandbox, tree):
    shutil.copytree(tree.prefix, sandbox.work / "moved", symlinks=True)
    sandbox.env["PATH"] = sandbox.env["PATH"].replace(f"{tree.bin}:", "")
    for source in ("examples/sum.c", "tests/programs/sum.cpp", "tests/programs/sum.f90"):
        shutil.copy(tree.source / source, sandbox.work)
    (sandbox.work / "CMakeLists.txt").write_text(CMAKE)
    sandbox.run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={sandbox.work}/moved")
    sandbox.run("cmake", "--build", "build")
    for program in ("c", "cpp", "fortran"):
        assert sandbox.run(f"build/{program}").stdout == SUM


def build_fortran(sandbox, tree, source):
    env = {"PKG_CONFIG_PATH": str(tree.lib / "pkgconfig")}
    flags = shlex.split(sandbox.run("pkg-config", "--libs", "inspan", env=env).stdout)
    strict = ["-std=f2008", "-Wall", "-Werror", "-Wno-unused-dummy-argument"]
    sandbox.run("gfortran", *strict, tree.prefix / "include/inspan.f90", source, *flags)


def test_fortran_reports_a_failure(sandbox, tree):
    build_fortran(sandbox, tree, tree.source / "tests/programs/sum.f90")
    said = sandbox.run("./a.out", "always").stdout
    assert said.startswith("1 package 7 failed") and said.endswith("100% unlucky\n")


def test_the_fortran_types_are_as_large_as_the_structs(sandbox, tree):
    names = ["error", "bytes", "program", "failure", "needs", "job"]
    lines = ["use inspan", *(f"type(inspan_{name}) :: a_{name}" for name in names)]
    lines += [f'print "(i0)", c_sizeof(a_{name})' for name in names]
    (sandbox.work / "sizes.f90").write_text("\n".join([*lines, "end"]))
    build_fortran(sandbox, tree, "sizes.f90")
    sizes = zip(names, sandbox.run("./a.out").stdout.split(), strict=True)
    checks = "".join(f'_Static_assert(sizeof(inspan_{n}) == {size}, "{n}");' for n, size in sizes)
    (sandbox.work / "sizes.c").write_text(f"#include <inspan.h>\n{checks}")
    sandbox.run("cc", "-fsyntax-only", f"-I{tree.prefix}/include", "sizes.c")


def outside(*words, cwd=None):
    """With this user's own environment, which knows the way to a package index."""
    return subprocess.run(
        words, cwd=cwd, check=True, stdout=subprocess.PIPE, timeout=BUILD_S
    ).stdout


def copy_checkout(source, checkout):
    listed = outside(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=source
    )
    for name in map(os.fsdecode, listed.split(b"\0")):
        if (source / name).is_file():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, checkout / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "all"]):
        outside("git", *words, cwd=checkout)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "sdist", "git"])
def test_pip_gives_the_module_and_the_commands(sandbox, tree, way):
    checkout, dist, venv = (sandbox.work / name for name in ("checkout", "dist", "venv"))
    copy_checkout(tree.source, checkout)
    outside(sys.executable, "-m", "venv", venv)
    python = venv / "bin/python"
    if way == "git":
        outside(python, "-m", "pip", "install", f"git+{checkout.as_uri()}")
        shutil.rmtree(checkout)
    else:
        outside(python, "-m", "pip", "install", "build")
        outside(python, "-m", "build", f"--{way}", "--outdir", dist, checkout)
        shutil.rmtree(checkout)
        (built,) = dist.iterdir()
        assert way == "sdist" or "inspan/py.typed" in zipfile.ZipFile(built).namelist()
        outside(python, "-m", "pip", "install", built)

    sandbox.env["PATH"] = sandbox.env["PATH"].replace(f"{tree.bin}:", "")
    assert sandbox.run(python, "-c", MAIN_JOB).stdout == SUM
    sandbox.wait_until_empty()
    inspan = venv / "bin/inspan"
    sandbox.run(inspan, "up", "--ranks", 2)
    assert sandbox.run(inspan, "run", "--array", "1-2", "--", "echo").stdout == "1\n2\n"
    assert sandbox.run(python, "-c", MAIN_JOB).stdout == SUM
    sandbox.run(inspan, "down")
    assert "inspand" in sandbox.run(venv / "bin/inspand", "--version").stdout
