"""python_rates.py SYSTEM SETTING SECONDS REPEATS MEASURE...

Measures one Python system with a worker for each core, and prints a line of JSON for each measure:
calls a second that echo 16 bytes through `map` or `submit`, or a 1 MiB array (`arrays`).
"""

import json
import operator
import os
import socket
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from python_echo import Echoer, echo

CORES = len(os.sched_getaffinity(0))
MOST_CALLS = {"map": 2_000_000, "submit": 200_000, "arrays": 128}

Way = Callable[[list[Any]], list[Any]]


class System(NamedTuple):
    version: str
    map: Way
    submit: Way
    arrays: Way


def of_executor(version: str, pool: Executor, chunk: int = 1) -> System:
    def mapped(values: list[Any]) -> list[Any]:
        return list(pool.map(echo, values, chunksize=chunk))

    def submitted(values: list[Any]) -> list[Any]:
        return [future.result() for future in [pool.submit(echo, value) for value in values]]

    return System(version, mapped, submitted, mapped)


@contextmanager
def inspan_system(setting: str) -> Iterator[System]:
    import inspan

    with inspan.Executor() as pool:
        yield of_executor(inspan.__version__, pool)


@contextmanager
def mpi4py_system(setting: str) -> Iterator[System]:
    """Settings: chunk=N, and pkl5 for out-of-band buffers. Its launcher applies spin."""
    import mpi4py.futures

    chunk, *flags = setting.removeprefix("chunk=").split(",")
    with mpi4py.futures.MPIPoolExecutor(CORES, use_pkl5="pkl5" in flags) as pool:
        yield of_executor(mpi4py.__version__, pool, int(chunk))


@contextmanager
def ray_system(setting: str) -> Iterator[System]:
    """Settings: tasks, or actors that are called in turn."""
    # These keep Ray from reporting its use, and from looking for an outside address or a cloud.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    Path.home().joinpath("ray_bootstrap_config.yaml").write_text("{}\n")
    import ray

    quiet = {"include_dashboard": False, "log_to_driver": False, "logging_level": "error"}
    size = {"num_cpus": CORES, "num_gpus": 0, "object_store_memory": 2 << 30}
    with ray.init("local", _node_ip_address="127.0.0.1", **size, **quiet):
        wrap = ray.remote(num_cpus=1, enable_task_events=False)
        actors = [wrap(Echoer).remote() for _ in range(CORES if setting == "actors" else 0)]
        targets = [actor.echo for actor in actors] or [wrap(echo)]

        def way(values: list[Any]) -> list[Any]:
            pairs = zip(cycle(targets), values)
            return list(ray.get([target.remote(value) for target, value in pairs]))

        yield System(ray.__version__, way, way, way)


@contextmanager
def dask_system(setting: str) -> Iterator[System]:
    """Settings: queued, or unqueued. Monitors are off, and uvloop is used if it is there."""
    import importlib.util

    import dask
    import distributed

    tuning: dict[str, object] = {
        "admin.event-loop": "uvloop" if importlib.util.find_spec("uvloop") else "tornado",
        "admin.system-monitor.gil.enabled": False,
        "admin.tick.interval": "1s",
        "worker.profile.enabled": False,
    }
    if setting == "unqueued":
        tuning |= {"scheduler.worker-saturation": "inf", "scheduler.work-stealing": False}
    dask.config.set({f"distributed.{key}": value for key, value in tuning.items()})
    shape = {"n_workers": CORES, "threads_per_worker": 1, "host": "127.0.0.1"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(dashboard_address=None, scheduler_kwargs=scheduler, **shape) as up,
        distributed.Client(up, direct_to_workers=True) as client,
    ):

        def way(values: list[Any]) -> list[Any]:
            """Its quickest way to get a future for each call."""
            return list(client.gather(client.map(echo, values, pure=False)))

        def scattered(values: list[Any]) -> list[Any]:
            return way(client.scatter(values, hash=False))

        yield System(distributed.__version__, way, way, scattered)


def payloads(measure: str, count: int) -> list[Any]:
    if measure != "arrays":
        return [index.to_bytes(16, "little") for index in range(count)]
    import numpy

    return [numpy.full(1 << 17, index, "f8") for index in range(count)]


def rate(way: Way, measure: str, count: int) -> float:
    values = payloads(measure, count)
    began = time.perf_counter()
    results = way(values)
    seconds = time.perf_counter() - began
    same = map(operator.eq, results, values)
    if len(results) != count or not all((a.all() for a in same) if measure == "arrays" else same):
        sys.exit("the results are wrong")
    return count / seconds


def steady_rate(way: Way, measure: str, seconds: float, repeats: int) -> float:
    """Finding how many calls take that long is the warm-up. One slow trial does not end it."""
    count, most = 8 * CORES, MOST_CALLS[measure]
    while True:
        speed = max(rate(way, measure, count) for _ in range(3))
        if count >= min(most, speed * seconds / 4):
            break
        count = min(4 * count, most)
    count = min(max(count, int(speed * seconds)), most)
    return statistics.median(rate(way, measure, count) for _ in range(repeats))


def main() -> None:
    name, setting, seconds, repeats, *measures = sys.argv[1:]
    if [interface for _, interface in socket.if_nameindex()] != ["lo"]:
        sys.exit("this runs only in a network that has nothing but loopback: use bench/run")
    systems = {"inspan": inspan_system, "mpi4py": mpi4py_system}
    with (systems | {"ray": ray_system, "dask": dask_system})[name](setting) as system:
        for measure in measures:
            figure = steady_rate(getattr(system, measure), measure, float(seconds), int(repeats))
            print(json.dumps({"version": system.version, measure: figure}), flush=True)


if __name__ == "__main__":
    main()
