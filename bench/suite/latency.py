"""How long one package takes."""

import time
from collections.abc import Iterator
from functools import partial

from . import baselines
from .cluster import Cluster, fresh, medians
from .lab import Lab, MeasureError
from .report import Baseline, Row, Target


def _trip_us(interface: str, pause_s: float, seconds: float, cluster: Cluster) -> float:
    return 1e6 * cluster.figures("trip", interface, pause_s, seconds)["trip_s"]


def trips(lab: Lab) -> Iterator[Row]:
    """round trips, back to back and after 50 ms idle"""
    for when, pause_s, seconds, bound in (
        ("back to back", 0.0, 0.2 * lab.scale, 0.5),
        ("after 50 ms idle", 0.05, 0.6 * lab.scale, 0.25),
    ):
        peer = baselines.futures_trip(lab, pause_s, seconds * lab.repeats)
        target = Target("<=", bound, of_ratio=True)
        for interface, name in (("run", "inspan_run"), ("async", "asynchronous")):
            figures = medians(lab, partial(_trip_us, interface, pause_s, seconds))
            yield Row(f"round trip {when}, {name}", "µs", *figures, peer, target)


def _cold_run_s(lab: Lab) -> float:
    program = lab.program("echo")
    with fresh(lab) as cluster:
        began = time.monotonic()
        cluster.run(program, 16, 1, 1)
        ended = time.monotonic()
        while cluster.directory.exists():
            if time.monotonic() > ended + 30:
                cluster.run("inspan", "down")
                raise MeasureError("the cluster did not end and clear its folder")
            time.sleep(0.01)
        return ended - began


def start(lab: Lab) -> Iterator[Row]:
    """start, one package, and exit, with no cluster up"""
    figure = 1e3 * lab.median(partial(_cold_run_s, lab))
    empty = Baseline(1e3 * lab.median(partial(baselines.empty_mpi_run_s, lab)), "mpirun -n 2")
    target = Target("<=", 0.5, of_ratio=True)
    # The cluster that starts by itself on one machine is a single rank.
    yield Row("start, one package, and exit", "ms", figure, figure, empty, target)
