"""A client on another host, in the tests' bed of network namespaces."""

import sys
from collections.abc import Iterator

from .cluster import SINGLE_RANK, TWO_RANKS, fresh
from .lab import ROOT, Lab, MeasureError, Words
from .report import Baseline, Row, Target
from .throughput import echo_rate

sys.path.append(str(ROOT / "tests"))

from support.bed import Bed, why_unavailable


def _remote_and_local_rates(lab: Lab, shape: Words) -> tuple[float, float]:
    visible = [lab.scratch, lab.prefix]
    with fresh(lab) as cluster, Bed(cluster.folder / "bed", visible, count=2) as bed:
        local, remote = (
            cluster.on(bed.command(host, [], cluster.env, cluster.folder)) for host in bed.hosts
        )
        with local.up("--listen", *shape):
            rates = lab.median(lambda: echo_rate(remote)), lab.median(lambda: echo_rate(local))
            if bed.bytes_sent(bed.hosts[1]) < 16e6 * rates[0] * lab.scale:
                raise MeasureError("the packages did not cross the network")
            return rates


def tls(lab: Lab) -> Iterator[Row]:
    """16-byte packages a second from another host, over TLS (needs root)"""
    if reason := why_unavailable():
        raise MeasureError(reason)
    remote, local = _remote_and_local_rates(lab, TWO_RANKS)
    single, _ = _remote_and_local_rates(lab, SINGLE_RANK)
    baseline = Baseline(local, "a client on the broker's host")
    target = Target(">=", 0.5, of_ratio=True)
    yield Row("16-byte packages over TLS", "million/s", remote, single, baseline, target)
