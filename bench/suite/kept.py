"""Kept jobs, whose packages and results go through a store in the scratch folder."""

import time
from collections.abc import Iterator
from functools import partial

from . import baselines
from .cluster import SINGLE_RANK, TWO_RANKS, fresh, medians
from .lab import Lab, Words
from .report import Row, Target
from .resources import peak_mib
from .throughput import echo_rate


def rate(lab: Lab) -> Iterator[Row]:
    """16-byte packages a second, in a kept job"""
    rates = medians(lab, partial(echo_rate, kept=True))
    target = Target(">=", 1, of_ratio=True)
    yield Row("16-byte packages, kept", "million/s", *rates, baselines.small_loop(lab), target)


def _backlog(lab: Lab, count: int, shape: Words) -> tuple[float, float, float]:
    """The rate of submitting, the broker's peak, and from the next `up` to the first result."""
    with fresh(lab) as cluster:
        with cluster.up("--no-workers"):
            submitted = cluster.figures("backlog", "submit", count)["rate"] / 1e6
            peak = peak_mib(cluster.status()["broker"]["pid"])
        began = time.monotonic()
        with cluster.up(*shape):
            return submitted, peak, cluster.figures("backlog", "resume", count)["at_s"] - began


def backlog(lab: Lab) -> Iterator[Row]:
    """100 million kept packages that wait, and a restart with them"""
    count = int(1e8 * lab.scale)
    rates, peaks, restarts_s = zip(
        _backlog(lab, count, TWO_RANKS), _backlog(lab, count, SINGLE_RANK), strict=True
    )
    mpi_s = lab.median(partial(baselines.mpi_start_s, lab))
    yield Row(f"submitting {count:,} kept packages", "million/s", min(rates))
    yield Row("the broker's peak with them", "MiB", max(peaks), target=Target("<", 128))
    yield Row("restart, from `inspan up` to a result", "s", restarts_s[0], restarts_s[1])
    yield Row("the same, from MPI being up", "s", restarts_s[0] - mpi_s, target=Target("<=", 2))
