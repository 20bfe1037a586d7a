"""mpirun -n N python -m mpi4py.futures futures_trip.py PAUSE_S SECONDS

The round trips of trip.c, through mpi4py.futures with its defaults.
"""

import importlib
import json
import os
import statistics
import sys
import time
from concurrent.futures import Executor

WARM_UP_TRIPS = 50


def echo(package: bytes) -> bytes:
    return package


def trip_s(pool: Executor) -> float:
    package = os.urandom(16)
    start = time.perf_counter()
    if pool.submit(echo, package).result() != package:
        sys.exit("a result is wrong")
    return time.perf_counter() - start


def main() -> None:
    pause_s, seconds = map(float, sys.argv[1:])
    with importlib.import_module("mpi4py.futures").MPIPoolExecutor() as pool:
        for _ in range(WARM_UP_TRIPS):
            trip_s(pool)
        trips: list[float] = []
        end = time.monotonic() + seconds
        while not trips or time.monotonic() < end:
            if pause_s:
                time.sleep(pause_s)
            trips.append(trip_s(pool))
    print(json.dumps({"trip_s": statistics.median(trips)}))


if __name__ == "__main__":
    main()
