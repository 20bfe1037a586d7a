"""The real broker and a real client, with simulated workers behind simulated relays."""

import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .cluster import Cluster, fresh
from .lab import TIMEOUT_S, Lab, MeasureError, Process, finish, parse
from .report import Baseline, Row, Target
from .resources import cpu_s, peak_mib

CORES = 100
ISLANDS = 10
SIZES = (100, 1_000, 10_000)

# Packages are longer in a larger cluster, so that the broker gets as many a second in each.
PACKAGES_A_SECOND = 100_000
LEAST_PACKAGES = 300_000

# Lanes that finish at different times leave a worker nothing to merge: the broker's worst case.
SPREAD = 0.25


@dataclass(frozen=True)
class Costs:
    workers: int
    idle_kib: float  # of the broker's memory, for each worker
    busy_kib: float
    package_us: float  # of the broker's CPU
    client_us: float
    status_ms: float
    json_ms: float


def _by_tls(cluster: Cluster) -> Path:
    """A copy of the cluster directory that leads to the broker's port, as it would elsewhere."""
    copy = cluster.folder / "afar"
    copy.mkdir(mode=0o700)
    for name in ("key", "address"):
        shutil.copy(cluster.directory / name, copy)
    address = re.sub(r"(?m)^ip .*\n", "", (copy / "address").read_text())
    (copy / "address").write_text(re.sub(r"(?m)^socket .*", r"\g<0>-", address) + "ip 127.0.0.1\n")
    return copy


def _await_workers(cluster: Cluster, fleet: Process, cores: int) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while f" {cores} cores" not in cluster.run("inspan", "status").replace(",", ""):
        if fleet.poll() is not None or time.monotonic() > deadline:
            raise MeasureError(f"the simulated workers did not join: {finish(fleet)}")
        time.sleep(0.1)


def _status_ms(cluster: Cluster, *options: str) -> float:
    def once() -> float:
        began = time.monotonic()
        cluster.run("inspan", "status", *options)
        return 1e3 * (time.monotonic() - began)

    return cluster.lab.median(once)


def _costs(lab: Lab, workers: int) -> Costs:
    lanes = workers * CORES
    count = max(2 * lanes, int(LEAST_PACKAGES * lab.scale))
    package_ms = 1e3 * lanes / PACKAGES_A_SECOND
    with fresh(lab) as cluster, cluster.up("--no-workers", "--listen"):
        broker = cluster.status()["broker"]["pid"]
        empty_mib = peak_mib(broker)
        shape = (ISLANDS, workers // ISLANDS, package_ms, SPREAD)
        with cluster.start(lab.built("bench/fleet"), _by_tls(cluster), *shape) as fleet:
            _await_workers(cluster, fleet, lanes)
            idle_mib, began_s = peak_mib(broker), cpu_s(broker)
            client = cluster.figures("echo", 16, count, TIMEOUT_S)
            busy_mib, used_s = peak_mib(broker), cpu_s(broker) - began_s
            times_ms = _status_ms(cluster), _status_ms(cluster, "--json")
            if (busy := parse(finish(fleet))[0]["most_busy"]) < 0.9 * lanes:
                raise MeasureError(f"no more than {busy:,.0f} of {lanes:,} lanes were ever busy")
    idle_kib, busy_kib = (1024 * (mib - empty_mib) / workers for mib in (idle_mib, busy_mib))
    package_us, client_us = (1e6 * seconds / count for seconds in (used_s, client["cpu_s"]))
    return Costs(workers, idle_kib, busy_kib, package_us, client_us, *times_ms)


def _rows(costs: Costs, first: Costs) -> Iterator[Row]:
    def flat(what: str, unit: str, figure: float, smallest: float) -> Row:
        if costs is first:
            return Row(f"{size}: {what}", unit, figure)
        baseline = Baseline(smallest, f"{first.workers} workers")
        return Row(f"{size}: {what}", unit, figure, None, baseline, Target("<=", 2, of_ratio=True))

    size = f"{costs.workers:,} simulated workers"
    yield flat("broker's memory, idle", "KiB a worker", costs.idle_kib, first.idle_kib)
    yield flat("broker's memory, busy", "KiB a worker", costs.busy_kib, first.busy_kib)
    yield flat("broker's CPU", "µs a request", costs.package_us, first.package_us)
    yield Row(f"{size}: client's CPU", "µs a package", costs.client_us)
    yield Row(f"{size}: status", "ms", costs.status_ms, target=Target("<=", 100))
    yield Row(f"{size}: status --json", "ms", costs.json_ms)
    # On a core of its own, the broker starts a package every package_us.
    shortest_ms = 0.9 * costs.workers * CORES * costs.package_us / 1e3
    yield Row(f"{size}: shortest package for 90% busy", "ms", shortest_ms)


def scale(lab: Lab) -> Iterator[Row]:
    """the broker with 100 to 10,000 simulated workers of 100 cores"""
    first = None
    for workers in SIZES if lab.scale == 1 else SIZES[:2]:
        costs = _costs(lab, workers)
        first = first or costs
        yield from _rows(costs, first)
