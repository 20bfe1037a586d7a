"""Clusters that start by themselves or by hand, and what they leave behind."""

import os
import random
import signal
from pathlib import Path

import pytest

from support import procfs
from support.cluster import Cluster, machine
from support.stream import ENDLESS, ENOCLUSTER, ESTOPPED, Stream
from support.waiting import wait_until

CORES = len(os.sched_getaffinity(0))


def assert_nothing_left(sandbox):
    sandbox.wait_until_empty()
    assert not sandbox.dir.exists()
    assert [*sandbox.tmp.iterdir(), *sandbox.home.iterdir()] == []


def wait_for_results(up):
    up.wait_for_job(lambda job: job["done"] > 0, "results")


# ---- Started by a program ----


def test_a_program_starts_a_cluster_that_leaves_nothing(sandbox, tree):
    run = sandbox.run(tree.sum)
    assert (run.stdout, run.stderr) == (f"{sum(n * n for n in range(10**6))}\n", "")
    assert_nothing_left(sandbox)
    assert list(sandbox.work.iterdir()) == []


def test_by_default_the_directory_is_under_home(sandbox, stream):
    unset = {"INSPAN_DIR": None, "INSPAN_ROOT": None}
    job = stream.spawn("work,log=in,await=go", env=unset)
    stream.wait_for_log("in")
    (directory,) = (sandbox.home / ".inspan").iterdir()
    assert directory.stat().st_mode & 0o777 == 0o700
    stream.release("go")
    job.wait()
    sandbox.wait_until_empty()
    assert not directory.exists()


def test_its_cluster_uses_every_core(stream):
    job = stream.spawn("work,log=in,await=go", count=5, env=machine(cores=5))
    stream.wait_for_log("in", 5)
    stream.release("go")
    job.wait()


def test_its_cluster_opens_no_port_and_no_named_shared_memory(sandbox, stream, bed):
    job = stream.spawn("work,index=9,log=in,await=go", count=10, size=2**20, shared_size=2**20)
    stream.wait_for_log("in")
    sockets = bed.run("h1", ["ss", "--no-header", "--listening", "--tcp", "--udp", "--numeric"])
    assert [line for line in sockets.splitlines() if " 127.0.0.1:" not in line] == []
    assert bed.run("h1", ["ls", "-A", "/dev/shm"]) == ""
    stream.release("go")
    job.wait()


@pytest.mark.parametrize("whom", ["process", "group"])
def test_a_killed_program_leaves_nothing(sandbox, stream, whom):
    job = stream.spawn("work,log=in,hang", count=ENDLESS)
    stream.wait_for_log("in")
    (os.killpg if whom == "group" else os.kill)(job.pid, signal.SIGKILL)
    assert_nothing_left(sandbox)


def test_the_cluster_outlives_the_program_that_started_it_while_another_uses_it(sandbox, stream):
    first = stream.spawn("work,log=first,hang", env=machine(cores=2))
    stream.wait_for_log("first")
    second = stream.spawn("work,log=second,await=go")
    stream.wait_for_log("second")
    os.killpg(first.pid, signal.SIGINT)
    Cluster(sandbox).wait_for_job(lambda job: job["state"] == "cancelled", "the first job's end")
    stream.release("go")
    second.wait()
    assert len(stream.logged("second")) == 1
    assert_nothing_left(sandbox)


def test_programs_that_start_together_share_one_cluster(sandbox, stream):
    jobs = [stream.spawn("work,await=go", count=100) for _ in range(8)]
    Cluster(sandbox).wait_for(lambda status: len(status["jobs"]) == 8, "eight jobs")
    assert len(sandbox.processes("inspand")) == 1
    stream.release("go")
    for job in jobs:
        job.wait()
    assert_nothing_left(sandbox)


def test_a_cluster_that_cannot_start_says_why(sandbox, stream):
    (sandbox.work / "file").touch()
    job = stream.spawn(dir=sandbox.work / "file" / "cluster").wait(69)
    assert job.json()["code"] == ENOCLUSTER
    assert "Not a directory" in job.json()["message"]


@pytest.mark.parametrize("program", ["stream", "async"])
def test_writing_to_a_dead_broker_raises_no_sigpipe(sandbox, tree, cluster, program):
    before = cluster().status()["broker"]["pid"]
    client = Stream(sandbox, tree.program(program))
    job = client.spawn("process,index=0,log=in,await=go", count=2000, size=20_000)
    client.wait_for_log("in")
    os.kill(before, signal.SIGKILL)
    wait_until(lambda: not procfs.is_alive(before), "the broker's death")
    client.release("go")
    assert '"processed": 2000' in job.wait().stdout


# ---- Started by hand ----


def mpirun(sandbox, ranks, *options):
    allow = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return sandbox.spawn("mpirun", "--oversubscribe", "-n", ranks, "inspand", *options, env=allow)


def wait_until_up(sandbox, launcher):
    up = Cluster(sandbox)
    wait_until(lambda: launcher.returncode is not None or up.status_if_up(), "the broker")
    assert launcher.returncode is None, launcher
    return up


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 5])
def test_mpirun_by_hand(sandbox, stream, ranks):
    launcher = mpirun(sandbox, ranks)
    up = wait_until_up(sandbox, launcher)
    assert [worker["rank"] for worker in up.status()["workers"]] == (list(range(1, ranks)) or [0])
    assert 0 < up.cores() <= CORES
    stream.run(count=200_000)
    assert up.status()["jobs"][0]["done"] == 200_000
    up.down()
    launcher.wait()
    assert up.status_if_up() is None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["term", "interrupt"])
def test_a_signal_stops_inspand_cleanly(sandbox, stream, number):
    daemon = sandbox.spawn("inspand")
    up = wait_until_up(sandbox, daemon)
    job = stream.spawn(count=ENDLESS)
    wait_for_results(up)
    daemon.signal(number)
    daemon.wait()
    assert job.wait(75).json()["code"] == ESTOPPED


def test_a_second_inspand_leaves_the_directory_to_the_first(sandbox):
    first = sandbox.spawn("inspand")
    up = wait_until_up(sandbox, first)
    assert str(first.pid) in sandbox.run("inspand", status=3).stderr
    assert up.status()["broker"]["pid"] == first.pid
    up.down()


def test_inspand_refuses_an_unknown_option(sandbox):
    assert "--bogus" in sandbox.run("inspand", "--bogus", status=2).stderr
    assert not sandbox.dir.exists()


def test_executors_end_with_their_worker(sandbox, stream):
    daemon = sandbox.spawn("inspand")
    wait_until_up(sandbox, daemon)
    job = stream.spawn("work,log=in,hang")
    stream.wait_for_log("in")
    job.signal(signal.SIGSTOP)
    daemon.signal(signal.SIGKILL)
    wait_until(lambda: sandbox.processes() == [job.pid], "the executor's end")


# ---- Started by `inspan up` ----


def test_more_ranks_than_cores(stream, cluster):
    up = cluster(ranks=7, env=machine(cores=2))
    states = sorted(worker["state"] for worker in up.status()["workers"])
    assert (states, up.cores()) == (["spare"] * 4 + ["up"] * 2, 2)
    stream.run(count=500_000)


def test_more_ranks_than_this_machine_has_cores(stream, cluster):
    assert cluster(ranks=CORES + 2).cores() <= CORES
    stream.run(count=500_000)


def test_jobs_leave_no_descriptors_behind(stream, cluster):
    up = cluster(ranks=2, env=machine(cores=1))
    status = up.status()
    ranks = status["broker"]["pid"], status["workers"][0]["pid"]

    def count():
        return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in ranks)

    before = count()
    for _ in range(30):
        stream.run("work,index=2,segfault", count=4, size=2**20, shared_size=2**20, status=1)
    # Idle shared memory is kept open for a few seconds.
    wait_until(lambda: count() < before + 15, "descriptors to be closed")


# ---- Again and again ----


@pytest.mark.parametrize("rounds", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_starts_and_stops_under_load(sandbox, stream, rounds):
    up, choose = Cluster(sandbox), random.Random(2).choice
    for _ in range(rounds):
        up.up(ranks=choose([1, 1, 2, 3]))
        size = choose([16, 2**20])
        job = stream.spawn(count=ENDLESS, size=size, result_size=size)
        wait_for_results(up)
        up.down(*choose([[], ["--drain"]]))
        assert job.wait(75).json()["code"] == ESTOPPED
        sandbox.wait_until_empty()
        assert list(sandbox.tmp.iterdir()) == []


@pytest.mark.parametrize("rounds", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_programs_come_while_their_cluster_goes(sandbox, stream, rounds):
    """The pauses straddle the time that an idle cluster lingers."""
    choose = random.Random(2).uniform
    for _ in range(rounds):
        pauses = [f"{choose(0.2, 0.5):.3f}" for _ in range(4)]
        script = 'for pause; do "$0" --count=10000 || exit; sleep $pause; done'
        sandbox.run("sh", "-c", script, stream.program, *pauses)
    assert_nothing_left(sandbox)
