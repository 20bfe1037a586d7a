"""examples/ensemble: seeded runs, some of which fail, under each error level."""

import re

import pytest

from support.cluster import machine

RUNS = 400


@pytest.fixture
def ensemble(sandbox, tree):
    def run(level, status, seed=1):
        done = sandbox.run(tree.build / "examples" / "ensemble", RUNS, seed, level, status=status)
        rows = {int(line.split()[0]): line for line in done.stdout.splitlines()[1:]}
        return rows, [int(run) for run in re.findall(r"^run (\d+) failed", done.stderr, re.M)]

    return run


def test_each_error_level(ensemble, cluster):
    cluster(env=machine(cores=2))
    rows, failed = ensemble("continue", 1)
    assert 2 <= len(failed) < RUNS // 2
    assert sorted([*rows, *failed]) == list(range(RUNS))
    assert ensemble("ignore", 0) == (rows, failed)

    early, stopped_at = ensemble("stop", 1)
    assert stopped_at[0] == failed[0]
    assert set(range(failed[0])) <= set(early)
    assert early.items() < rows.items()


def test_a_seed_gives_the_same_runs_on_any_cluster(ensemble, cluster):
    up = cluster(env=machine(cores=1))
    alone = ensemble("ignore", 0)
    assert ensemble("ignore", 0, seed=2) != alone
    up.inspan("down")
    cluster(ranks=3, env=machine(cores=4))
    assert ensemble("ignore", 0) == alone
