"""The command line of bench/run."""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import commands, fleet, kept, latency, python, remote, resources, throughput
from .lab import Lab, install, note
from .report import Row, table

MEASURES: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "small": throughput.small,
    "large": throughput.large,
    "efficiency": throughput.efficiency,
    "trips": latency.trips,
    "idle": resources.idle,
    "start": latency.start,
    "memory": resources.memory,
    "kept": kept.rate,
    "backlog": kept.backlog,
    "commands": commands.rate,
    "python": python.rates,
    "tls": remote.tls,
    "scale": fleet.scale,
}
FAILURES = (RuntimeError, OSError, subprocess.SubprocessError, ValueError, KeyError)


def _options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:12}{measure.__doc__}" for name, measure in MEASURES.items())
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures inspan beside its baselines. Use a machine that is otherwise idle.\n"
        "Exits with 1 if a measure fails or misses its target.",
        epilog=f"measures:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help="default: all")
    add("--prefix", type=Path, help="an installed inspan; default: build a release")
    add("--scratch", type=Path, default="/var/tmp", help="a folder on a disk, with 4 GB free")
    add(
        "--peer-python",
        metavar="PYTHON",
        help="an interpreter that has mpi4py, Ray, Dask and NumPy",
    )
    add("--quick", action="store_true", help="only see that it works; the figures mean little")
    add("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args()
    if unknown := [name for name in options.measures if name not in MEASURES]:
        parser.error(f"no measure '{unknown[0]}'; there are {', '.join(MEASURES)}")
    if options.prefix and not options.prefix.is_dir():
        parser.error(f"no folder '{options.prefix}'")
    return options


def _measure(lab: Lab, name: str) -> Iterator[Row]:
    note(f"measuring {name}")
    try:
        yield from MEASURES[name](lab)
    except FAILURES as error:
        yield Row(name, error=str(error))


def _rows(options: argparse.Namespace) -> list[tuple[str, Row]]:
    with tempfile.TemporaryDirectory(prefix="inspan-bench-", dir=options.scratch) as folder:
        scratch = Path(folder).resolve()
        if not options.prefix:
            note("building a release")
        prefix = options.prefix.resolve() if options.prefix else install(scratch)
        lab = Lab(prefix, scratch, options.peer_python, options.quick)
        return [(name, row) for name in options.measures or MEASURES for row in _measure(lab, name)]


def main() -> int:
    options = _options()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so as to clean up
    try:
        rows = _rows(options)
    except FAILURES as error:
        note(f"bench/run: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    if options.json:
        print(json.dumps([{"measure": name} | row.as_json() for name, row in rows], indent=2))
    else:
        print(table([row for _, row in rows]))
    return int(any(row.verdict in ("failed", "misses") for _, row in rows))
