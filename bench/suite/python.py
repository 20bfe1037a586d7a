"""inspan.Executor beside mpi4py.futures, Ray and Dask, each at the best of its settings.

Every system runs in namespaces of its own: a network with only loopback, since some listen on every
address or call out; processes that cannot outlive the run; and a home in memory.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .baselines import CORES, ONE_MACHINE
from .cluster import SINGLE_RANK, TWO_RANKS
from .lab import LONG_TIMEOUT_S, MIB, PROGRAMS, Lab, MeasureError, Words, finish, note, parse, start
from .report import Baseline, Row, Target

SECONDS = 1.0
MEASURES = ("map", "submit", "arrays")
UNITS = {"map": ("M calls/s", 1e-6), "submit": ("calls/s", 1), "arrays": ("GB/s", MIB / 1e9)}

# For each peer: the module that it needs, and what is measured at each setting.
PEERS: dict[str, tuple[str, dict[str, Sequence[str]]]] = {
    "mpi4py": (
        "mpi4py",
        {
            "chunk=1": ["submit", "arrays"],
            "chunk=1,spin": ["submit", "arrays"],
            "chunk=1,pkl5": ["arrays"],
            "chunk=1,pkl5,spin": ["arrays"],
            **{f"chunk={n}{spin}": ["map"] for n in (1024, 4096, 32768) for spin in ("", ",spin")},
        },
    ),
    "ray": ("ray", {"tasks": ["submit", "arrays"], "actors": ["submit", "arrays"]}),
    "dask": ("distributed", {"queued": ["submit", "arrays"], "unqueued": ["submit", "arrays"]}),
}

# The home is short, since Ray puts Unix sockets under it.
ENTER = """PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; hostname localhost
mount -t tmpfs tmpfs /dev/shm; export HOME=/dev/shm TMPDIR=/dev/shm; cd "$HOME"; "$@"
"""


def _has(python: str, module: str, env: dict[str, str] | None = None) -> bool:
    words = [python, "-c", f"import {module}"]
    return subprocess.run(words, env=env, capture_output=True, check=False).returncode == 0


def _isolated(lab: Lab, before: Words, arguments: Words, env: dict[str, str]) -> dict[str, Any]:
    """`before` ends with an interpreter."""
    words: list[object] = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
    words += ["--map-root-user"] if os.geteuid() else []
    words += ["sh", "-ec", ENTER, "sh", *before, PROGRAMS / "python_rates.py", *arguments[:2]]
    with start([*words, SECONDS * lab.scale, lab.repeats, *arguments[2:]], env) as process:
        lines = parse(finish(process, LONG_TIMEOUT_S))
    return {key: value for line in lines for key, value in line.items()}


def _env(lab: Lab, *paths: Path) -> dict[str, str]:
    path = os.pathsep.join(map(str, (PROGRAMS, *paths)))
    return lab.env | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}


def _peer(lab: Lab, python: str, name: str, setting: str, wanted: Sequence[str]) -> dict[str, Any]:
    env = _env(lab)
    before: list[object] = [python]
    if name == "mpi4py":
        mpirun = shutil.which("mpirun", path=Path(python).parent) or "mpirun"
        before = [mpirun, "-n", CORES + 1, "--oversubscribe", "--bind-to", "none", *ONE_MACHINE]
        before += [python, "-m", "mpi4py.futures"]
        env["MPI4PY_FUTURES_USE_PKL5"] = str(int("pkl5" in setting))
    if "spin" in setting:  # it polls with sleep(0), which would wait out the timer's slack
        env["MPI4PY_FUTURES_BACKOFF"] = "0"
        before = ["sh", "-ec", 'echo 1 >/proc/$$/timerslack_ns; exec "$@"', "sh", *before]
    return _isolated(lab, before, [name, setting, *wanted], env)


def _best(lab: Lab, name: str) -> dict[str, Baseline]:
    module, settings = PEERS[name]
    best = dict.fromkeys(MEASURES, Baseline(None, f"{name}, which is missing"))
    python = shutil.which(lab.peer_python or sys.executable)
    if not python or not _has(python, f"{module}, numpy"):
        return best
    for setting, wanted in settings.items():
        figures = _peer(lab, python, name, setting, wanted)
        note(f"  {name}, {setting}: " + ", ".join(f"{m} {figures[m]:,.0f}/s" for m in wanted))
        for measure in wanted:
            figure = figures[measure] * UNITS[measure][1]
            if figure > (best[measure].figure or 0):
                best[measure] = Baseline(figure, f"{name} {figures['version']}, {setting}")
    return best


def _own(lab: Lab, options: Words) -> dict[str, Any]:
    """With the peers' interpreter, if the extension fits it."""
    env = _env(lab, *(path.parents[1] for path in lab.prefix.glob("**/inspan/py.typed")))
    pythons = filter(None, map(shutil.which, [lab.peer_python or "", sys.executable, "python3"]))
    python = next(
        (p for p in (*pythons, "/usr/bin/python3") if _has(p, "inspan, numpy", env)), None
    )
    if not python:
        raise MeasureError("no interpreter imports both inspan (with cloudpickle) and numpy")
    up = f'inspan up {" ".join(map(str, options))} >&2; "$@"; inspan down >&2'
    env["INSPAN_DIR"] = "/dev/shm/cluster"
    return _isolated(lab, ["sh", "-ec", up, "sh", python], ["inspan", "", *MEASURES], env)


def rates(lab: Lab) -> Iterator[Row]:
    """inspan.Executor: map, submit and 1 MiB arrays"""
    shapes = [_own(lab, options) for options in (TWO_RANKS, SINGLE_RANK)]
    mpi4py, ray, dask = peers = [_best(lab, name) for name in PEERS]
    comparisons = [("map", mpi4py, 2), ("submit", mpi4py, 2), ("submit", ray, 10)]
    comparisons += [("submit", dask, 10), *(("arrays", peer, 2) for peer in peers)]
    for measure, peer, ratio in comparisons:
        unit, factor = UNITS[measure]
        two_ranks, single = (figures[measure] * factor for figures in shapes)
        target = Target(">=", ratio, of_ratio=True)
        yield Row(f"Python, {measure}", unit, two_ranks, single, peer[measure], target)
