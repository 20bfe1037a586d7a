"""Commands that do nothing, so that all the time goes to starting them."""

import shutil
import time
import uuid
from collections.abc import Iterator
from functools import partial

from .baselines import CORES
from .cluster import Cluster, medians
from .lab import Lab, Words, run
from .report import Baseline, Row, Target

# The number comes last. With exactly one argument GNU true loads a locale, which the bare
# loop does not pay for.
TRUE = ("/bin/true", "-")

FOR_EACH_CORE = 4000
FOR_EACH_CORE_IN_PARALLEL = 300  # GNU parallel is that much slower


def _count(lab: Lab, for_each_core: int = FOR_EACH_CORE) -> int:
    return int(for_each_core * CORES * lab.scale)


def _rate(lab: Lab, words: Words, count: int) -> float:
    def once() -> float:
        began = time.monotonic()
        run(words, lab.env)
        return count / (time.monotonic() - began)

    return lab.median(once)


def _spawn_loop(lab: Lab) -> Baseline:
    """The best of one or two loops for each core, pinned or not."""
    count = _count(lab)
    rate, loops, pinned = max(
        (_rate(lab, [lab.program("spawn"), loops, count, *pinned], count), loops, pinned)
        for loops in (CORES, 2 * CORES)
        for pinned in ([], ["pinned"])
    )
    return Baseline(rate, " ".join([f"posix_spawn, {loops} loops", *pinned]))


def _piped(lab: Lab, tool: str, count: int) -> Baseline:
    if not shutil.which(tool.split()[0]):
        return Baseline(None, f"{tool}, which is missing")
    return Baseline(_rate(lab, ["sh", "-c", f"seq {count} | {tool} {' '.join(TRUE)}"], count), tool)


def _inspan(cluster: Cluster, kept: bool) -> float:
    count = _count(cluster.lab)
    name = ["--name", uuid.uuid4().hex] if kept else []
    began = time.monotonic()
    cluster.run("inspan", "run", *name, "--array", f"1-{count}", "--", *TRUE)
    return count / (time.monotonic() - began)


def rate(lab: Lab) -> Iterator[Row]:
    """/bin/true a second through `inspan run`, attached and kept"""
    peers = [
        (_spawn_loop(lab), 0.9),
        (_piped(lab, f"xargs -P {CORES} -n 1", _count(lab)), 1),
        (_piped(lab, f"parallel -j {CORES}", _count(lab, FOR_EACH_CORE_IN_PARALLEL)), 5),
    ]
    for kind, kept in (("attached", False), ("kept", True)):
        rates = medians(lab, partial(_inspan, kept=kept))
        for baseline, ratio in peers:
            target = Target(">=", ratio, of_ratio=True)
            yield Row(f"/bin/true, {kind}", "commands/s", *rates, baseline, target)
