"""What inspan is compared with. Each is measured once in a run, when it is first needed."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .lab import MIB, PROGRAMS, Lab, Words, parse, run
from .report import Baseline

CORES = len(os.sched_getaffinity(0))
ONE_MACHINE = ("--mca", "pml", "ob1", "--mca", "btl", "self,vader")
LARGE_FAST_BOX = ("--mca", "btl_vader_fbox_size", 65536)  # keeps deep pipelines on the fast path
TRIAL_S = 0.1
FINALISTS = 2


def _rank_counts() -> list[int]:
    """The manager, and from one worker up to one for each core."""
    workers = {1 << power for power in range(CORES.bit_length())} | {max(CORES - 1, 1), CORES}
    return sorted(count + 1 for count in workers)


def _loop_rates(lab: Lab, ranks: int, arguments: Words) -> list[float]:
    binding = "none" if ranks > CORES else "core:overload-allowed"
    words = ["mpirun", "-n", ranks, "--oversubscribe", "--bind-to", binding, *ONE_MACHINE]
    words += [*LARGE_FAST_BOX, lab.program("mpi_loop"), *arguments]
    return [figures["rate"] for figures in parse(run(words, lab.env))]


def _best_loop(lab: Lab, size: int, batch: int, depths: Sequence[int]) -> tuple[float, str]:
    """Tries every depth and rank count briefly, and then the best few for longer."""
    trials = []
    for ranks in _rank_counts():
        rates = _loop_rates(lab, ranks, [size, batch, TRIAL_S * lab.scale, *depths])
        trials += [(rate, ranks, depth) for rate, depth in zip(rates, depths, strict=True)]
    finals = []
    for _, ranks, depth in sorted(trials)[-FINALISTS:]:
        rates = _loop_rates(lab, ranks, [size, batch, 0.3 * lab.scale, *[depth] * lab.repeats])
        finals.append((sorted(rates)[len(rates) // 2], f"{ranks} ranks, depth {depth}"))
    return max(finals)


@cache
def small_loop(lab: Lab) -> Baseline:
    """Millions of 16-byte packages a second."""
    rate, shape = _best_loop(lab, 16, 1, [1, 8, 32, 64, 128, 256, 512, 1024])
    return Baseline(rate / 1e6, f"MPI, a message a package, {shape}")


def batched_loop(lab: Lab) -> Baseline:
    rate, shape, batch = max(
        (*_best_loop(lab, 16, batch, [1, 2, 4, 16]), batch) for batch in (240, 8192)
    )  # the first just fits an eager message
    return Baseline(rate / 1e6, f"MPI, batches of {batch}, {shape}")


def large_loop(lab: Lab) -> Baseline:
    """GB a second in 1 MiB packages, each counted once."""
    rate, shape = _best_loop(lab, MIB, 1, [1, 2, 3, 4, 8, 16])
    return Baseline(rate * MIB / 1e9, f"MPI, a message a package, {shape}")


def empty_mpi_run_s(lab: Lab) -> float:
    words = ["mpirun", "-n", 2, "--oversubscribe", lab.program("mpi_empty")]
    began = time.monotonic()
    run(words, lab.env)
    return time.monotonic() - began


def mpi_start_s(lab: Lab) -> float:
    """From launching two ranks, with the flags that make it quickest, until MPI is up."""
    words = ["mpirun", "-n", 2, "--oversubscribe", *ONE_MACHINE, lab.program("mpi_empty")]
    began = time.monotonic()
    return min(figures["at_s"] for figures in parse(run(words, lab.env))) - began


def _mpi4py(lab: Lab) -> tuple[str, str] | None:
    """An interpreter that has mpi4py, and its version."""
    for python in [lab.peer_python] if lab.peer_python else [sys.executable, "/usr/bin/python3"]:
        if path := shutil.which(python):
            words = [path, "-c", "import mpi4py; print(mpi4py.__version__)"]
            found = subprocess.run(words, capture_output=True, text=True, check=False)
            if found.returncode == 0:
                return path, found.stdout.strip()
    return None


def futures_trip(lab: Lab, pause_s: float, seconds: float) -> Baseline:
    """Microseconds. The peer gets a network with only loopback, whatever it listens on."""
    if not (found := _mpi4py(lab)):
        return Baseline(None, "mpi4py.futures, which is missing")
    python, version = found
    words: list[object] = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    words += ["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && exec "$@"', "sh"]
    words += [shutil.which("mpirun", path=Path(python).parent) or "mpirun", "-n", CORES + 1]
    words += ["--oversubscribe", "--bind-to", "none", *ONE_MACHINE]
    words += [python, "-m", "mpi4py.futures", PROGRAMS / "futures_trip.py", pause_s, seconds]
    return Baseline(1e6 * parse(run(words, lab.env))[0]["trip_s"], f"mpi4py.futures {version}")
