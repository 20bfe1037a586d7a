"""The installed inspan, the programs built against it, and running them."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "bench" / "programs"
CFLAGS = ("-std=c11", "-D_GNU_SOURCE", "-O3", "-Wall")
TIMEOUT_S = 90
LONG_TIMEOUT_S = 600
REPEATS = 3
MIB = 1 << 20

Words = Sequence[object]
Figures = dict[str, float]
Process = subprocess.Popen[str]


class MeasureError(RuntimeError):
    """A measure could not be made. The others go on."""


def install(scratch: Path) -> Path:
    """Builds a release, and returns the prefix that it is installed in."""
    build, prefix = scratch / "build", scratch / "prefix"
    run(["meson", "setup", "--buildtype=release", f"--prefix={prefix}", build, ROOT])
    with start(["meson", "install", "-C", build]) as process:
        finish(process, LONG_TIMEOUT_S)
    return prefix


@contextmanager
def start(
    words: Words, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> Iterator[Process]:
    """A process that is gone after the block."""
    pipe = subprocess.PIPE
    command = [str(word) for word in words]
    with subprocess.Popen(
        command, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()  # mpirun must have the chance to end its ranks
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()


def finish(process: Process, timeout_s: float = TIMEOUT_S) -> str:
    """Closes the input of a process, and returns its output if it succeeds."""
    output, errors = process.communicate(timeout=timeout_s)
    if process.returncode != 0:
        said = (errors or output).strip()[-1000:]
        raise MeasureError(f"{process.args!r} ended with status {process.returncode}: {said}")
    return output


def run(words: Words, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    with start(words, env, cwd) as process:
        return finish(process)


def parse(output: str) -> list[Figures]:
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    if not lines:
        raise MeasureError(f"a program printed no figure: {output[-200:]!r}")
    return lines


class Lab:
    def __init__(self, prefix: Path, scratch: Path, peer_python: str | None, quick: bool) -> None:
        self.prefix = prefix
        self.scratch = scratch
        self.peer_python = peer_python
        self.scale = 0.02 if quick else 1.0  # of every duration and count
        self.repeats = 1 if quick else REPEATS
        self.env = os.environ | {
            "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig:{os.getenv('PKG_CONFIG_PATH', '')}",
            "INSPAN_ROOT": str(scratch / "root"),
            "INSPAN_LOCAL": "1",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }

    def program(self, name: str) -> Path:
        """Compiles a program the first time that it is asked for."""
        path = self.scratch / name
        if path.exists():
            return path
        words: list[object] = [*CFLAGS, PROGRAMS / f"{name}.c", "-o", path]
        if name.startswith("mpi_"):
            run(["mpicc", *words], self.env)
        else:
            flags = run(["pkg-config", "--cflags", "--libs", "inspan", "libuv"], self.env)
            run(["cc", *words, *shlex.split(flags), "-lm"], self.env)
        return path

    def built(self, target: str) -> Path:
        """A program that meson builds and does not install."""
        build = self.scratch / "build"
        if not build.exists():
            run(["meson", "setup", "--buildtype=release", build, ROOT])
        with start(["ninja", "-C", build, target]) as process:
            finish(process, LONG_TIMEOUT_S)
        return build / target

    def folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True)

    def median(self, once: Callable[[], float]) -> float:
        return statistics.median(once() for _ in range(self.repeats))


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
