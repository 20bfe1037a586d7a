"""Fixtures for tests of real processes; docs/testing.md is the guide.

    def test_example(sandbox, cluster, tree):
        up = cluster(ranks=3)
        assert sandbox.run(tree.sum).stdout == "333332833333500000\\n"
        assert up.status()["jobs"][0]["state"] == "done"

Helpers to import: support.waiting.wait_until, support.procfs and support.cluster.Cluster.
"""

import os
from pathlib import Path

import pytest

from support.bed import why_unavailable
from support.cluster import Cluster, machine
from support.sandbox import Sandbox
from support.slurm import Slurm, why_no_slurm
from support.stream import Stream
from support.tree import SOURCE, Tree

BUILD = Path(os.environ.get("INSPAN_BUILD", SOURCE / "build"))


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked slow")
    parser.addoption("--rebuild", action="store_true", help="build before installing")


def pytest_configure(config):
    if not (BUILD / "meson-info").is_dir():
        raise pytest.UsageError(f"{BUILD} is no build directory: use tests/run or set INSPAN_BUILD")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "bed" in item.fixturenames:
            item.add_marker("hosts")
    unwanted = {"slow": not config.getoption("--all"), "unsanitized": Tree(BUILD).sanitized}
    dropped = [item for item in items if any(unwanted.get(m.name) for m in item.iter_markers())]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(scope="session")
def tree(pytestconfig):
    """The build of $INSPAN_BUILD, freshly installed: a support.tree.Tree.

    Has prefix, bin, lib, build, source, sum, coexpress, sanitized and program(NAME).
    """
    tree = Tree(BUILD)
    tree.install(rebuild=pytestconfig.getoption("--rebuild"))
    return tree


@pytest.fixture
def sandbox(tree, tmp_path, tmp_path_factory):
    """Runs commands in `tmp_path` with a private cluster directory: a support.sandbox.Sandbox.

    `sandbox.run("inspan", "status", status=69)` waits and `sandbox.spawn(…)` does not; both give
    a support.process.Process. After the test, a process that stays or a sanitizer's report is an
    error.
    """
    sandbox = Sandbox(tree, tmp_path_factory.mktemp("sandbox"), tmp_path)
    yield sandbox
    if complaints := sandbox.close():
        pytest.fail("\n".join(complaints), pytrace=False)


@pytest.fixture
def bed(sandbox):
    """Hosts h1, h2 and h3: a support.bed.Bed. The sandbox's commands then run on h1 by default.

    Has set_env, kill, boot, cut, heal, processes, bytes_sent and bytes_received, each for a host.
    """
    if reason := why_unavailable():
        pytest.skip(reason)
    return sandbox.add_bed()


@pytest.fixture
def slurm(sandbox, bed):
    """A real Slurm whose nodes are the bed's hosts: a support.slurm.Slurm.

    `slurm.sbatch("inspan run -- hostname", "--nodes=2").wait().output`
    """
    if reason := why_no_slurm():
        pytest.skip(reason)
    with Slurm(sandbox) as slurm:
        yield slurm


@pytest.fixture
def cluster(sandbox, request):
    """`cluster(ranks=None, hosts=(), options=(), env=None, dir=None)` runs `inspan up`.

    It returns a support.cluster.Cluster, which is taken down after the test. With `hosts`, such as
    `bed.hosts`, it is started on the first of them. `env` is that of `inspan up`; for the other
    hosts see `bed.set_env`.
    """
    clusters = []

    def start(ranks=None, hosts=(), options=(), env=None, dir=None):
        if hosts:
            request.getfixturevalue("bed")
        clusters.append(Cluster(sandbox, dir, hosts[0] if hosts else None))
        clusters[-1].up(ranks, hosts, options, env)
        return clusters[-1]

    yield start
    sandbox.kill_children()
    for started in clusters:
        print(f"log of {started.dir}:\n{started.log()[-20000:]}")
        if not sandbox.bed or sandbox.bed.is_up(started.host or sandbox.bed.hosts[0]):
            started.inspan("down", status=None)


@pytest.fixture(
    params=["one rank", "three ranks", pytest.param("three hosts", marks=pytest.mark.hosts)]
)
def any_cluster(request, cluster):
    """Runs a test on each shape of cluster. All have six cores, whatever this machine has."""
    if request.param != "three hosts":
        return cluster(ranks=1 if request.param == "one rank" else 3, env=machine(cores=6))
    return request.getfixturevalue("three_hosts")


@pytest.fixture
def three_hosts(bed, cluster):
    """A cluster with a rank and two cores on each host of the bed."""
    for host in bed.hosts:
        bed.set_env(host, **machine(cores=2))
    return cluster(hosts=bed.hosts)


@pytest.fixture
def stream(sandbox, tree):
    """Runs jobs that check themselves and misbehave to order: a support.stream.Stream.

    `stream.run("work,index=3,segfault", count=10, status=1)["failures"]`
    """
    return Stream(sandbox, tree.program("stream"))
