"""How much gets through, and how busy that keeps the cores."""

import uuid
from collections.abc import Iterator
from functools import partial

from . import baselines
from .cluster import Cluster, medians
from .lab import MIB, Lab
from .report import Row, Target

ENDLESS = 1 << 53


def echo_rate(cluster: Cluster, size: int = 16, kept: bool = False) -> float:
    """Millions of packages a second, the start of the job included."""
    name = [uuid.uuid4().hex] if kept else []
    return cluster.figures("echo", size, ENDLESS, cluster.lab.scale, *name)["rate"] / 1e6


def small(lab: Lab) -> Iterator[Row]:
    """16-byte packages a second"""
    rates = medians(lab, echo_rate)
    target = Target(">=", 2, of_ratio=True)
    yield Row("16-byte packages", "million/s", *rates, baselines.small_loop(lab), target)
    yield Row("the same, against the limit", "million/s", *rates, baselines.batched_loop(lab))


def large(lab: Lab) -> Iterator[Row]:
    """1 MiB packages, echoed"""
    rates = medians(lab, lambda cluster: echo_rate(cluster, MIB) * MIB / 1e3)
    target = Target(">=", 0.5, of_ratio=True)
    yield Row("1 MiB packages", "GB/s", *rates, baselines.large_loop(lab), target)


def _efficiency(shortest_s: float, longest_s: float, seconds: float, cluster: Cluster) -> float:
    cores = cluster.cores()
    figures = cluster.figures("burn", shortest_s, longest_s, cores * seconds * cluster.lab.scale)
    return 100 * figures["burnt_s"] / (cores * figures["wall_s"])


def efficiency(lab: Lab) -> Iterator[Row]:
    """the CPU time that packages burn, over cores times wall time"""
    for lengths, shortest_s, longest_s, seconds in (
        ("10 µs", 10e-6, 10e-6, 1.0),
        ("1 µs to 100 ms", 1e-6, 0.1, 2.0),
    ):
        shares = medians(lab, partial(_efficiency, shortest_s, longest_s, seconds))
        yield Row(f"efficiency, {lengths}", "% of all cores", *shares, target=Target(">=", 90))
