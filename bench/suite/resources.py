"""What the processes take: CPU time while idle, and memory in a long stream."""

import ctypes
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

from .cluster import Cluster, in_both_shapes
from .lab import LONG_TIMEOUT_S, Lab, MeasureError, finish
from .report import Row, Target

IDLE_CLIENTS = 2
SETTLE_S = 1.0


def cpu_s(pid: int) -> float:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, f"no CPU clock for process {pid}: {os.strerror(error)}")
    return time.clock_gettime(clock.value)


def _status_mib(pid: int, field: str) -> float:
    if not (found := re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())):
        raise ProcessLookupError(f"process {pid} has ended")
    return int(found[1]) / 1024


def peak_mib(pid: int) -> float:
    """The most that has been resident, shared memory and libraries included."""
    return _status_mib(pid, "VmHWM")


def _with_descendants(pids: Iterable[int]) -> Iterator[int]:
    for pid in pids:
        yield pid
        with suppress(OSError):  # it has just ended
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                yield from _with_descendants(map(int, children.read_text().split()))


def _idle_share(cluster: Cluster) -> float:
    """Of the rank that uses most."""
    ranks = cluster.ranks()
    with ExitStack() as stack:
        program = cluster.lab.program("hold")
        clients = [stack.enter_context(cluster.start(program)) for _ in range(IDLE_CLIENTS)]
        for client in clients:
            assert client.stdout
            client.stdout.readline()
        time.sleep(SETTLE_S * cluster.lab.scale)
        began, before = time.monotonic(), {pid: cpu_s(pid) for pid in ranks}
        time.sleep(4 * cluster.lab.scale)
        share = max(cpu_s(pid) - before[pid] for pid in ranks) / (time.monotonic() - began)
        for client in clients:
            finish(client)
    return 100 * share


def idle(lab: Lab) -> Iterator[Row]:
    """CPU while idle, with clients attached"""
    shares = in_both_shapes(lab, _idle_share)
    yield Row("idle CPU of the busiest rank", "% of a core", *shares, target=Target("<=", 0.1))


def _growth(samples: list[float]) -> float:
    """From the second fifth to the last. Medians, since how full the windows are varies."""
    fifth = len(samples) // 5
    return median(samples[-fifth:]) - median(samples[fifth : 2 * fifth]) if fifth else 0.0


def _peak_and_growth_mib(cluster: Cluster, count: int) -> tuple[float, float]:
    """The largest of each, among the client, the ranks and the executors."""
    ranks = cluster.ranks()
    peak = 0.0
    resident: dict[int, list[float]] = {}
    deadline = time.monotonic() + LONG_TIMEOUT_S
    with cluster.start(cluster.lab.program("echo"), 16, count, 2 * LONG_TIMEOUT_S) as client:
        while client.poll() is None:
            if time.monotonic() > deadline:
                raise MeasureError(f"{count:,} packages took more than {LONG_TIMEOUT_S} s")
            for pid in _with_descendants([client.pid, *ranks]):
                with suppress(OSError):
                    peak = max(peak, peak_mib(pid))
                    now = _status_mib(pid, "VmRSS")
                    resident.setdefault(pid, []).append(now)
            time.sleep(0.05)
        finish(client)
    return peak, max(map(_growth, resident.values()))


def memory(lab: Lab) -> Iterator[Row]:
    """memory over a billion packages"""
    count = int(1e9 * lab.scale)
    two, one = in_both_shapes(lab, lambda cluster: _peak_and_growth_mib(cluster, count))
    yield Row(f"largest process, {count:,} packages", "MiB", two[0], one[0], None, Target("<", 64))
    yield Row(
        "growth from the second fifth to the last", "MiB", two[1], one[1], None, Target("<", 4)
    )
