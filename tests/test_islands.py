"""`inspan join`: other machines and allocations work for a broker, and may leave at any time."""

import os
import signal
from pathlib import Path

import pytest

from support import procfs
from support.cluster import machine
from support.waiting import wait_until

ALONE = ["--no-workers", "--listen", "--silence", "3s"]


def join(sandbox, *words, **spawn):
    island = sandbox.spawn("inspan", "join", *words, **{"env": machine(2)} | spawn)
    island.wait_for_output("joined")
    return island


def workers(status):
    return [worker for worker in status["workers"] if worker["state"] == "up"]


def wait_for_workers(up, count):
    return up.wait_for(lambda status: len(workers(status)) == count, f"{count} workers")


def cpu_ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()
    return int(fields[11]) + int(fields[12])


@pytest.mark.parametrize("ranks", [1, 3])
def test_an_island_works_until_the_cluster_stops(sandbox, cluster, stream, ranks):
    up = cluster(options=ALONE)
    client = stream.spawn(count=1000)
    island = join(sandbox, "--ranks", ranks)
    client.wait()
    assert len(list(up.dir.glob("*.claim.*"))) == 2
    up.down()
    island.wait()
    assert not list(up.dir.glob("island*"))


def test_an_idle_island_leaves(sandbox, cluster):
    up = cluster(options=ALONE)
    sandbox.run("inspan", "join", "--idle", "500ms", env={"INSPAN_DIR": None})
    assert up.status()["islands"] == []


@pytest.mark.parametrize(("ranks", "number"), [(1, signal.SIGTERM), (2, signal.SIGKILL)])
def test_a_signal_to_join_ends_only_its_island(sandbox, cluster, ranks, number):
    up = cluster(options=ALONE)
    island = join(sandbox, "--ranks", ranks)
    island.signal(number)
    island.wait(-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: len(sandbox.processes("inspand")) == 1, "the island to end")
    assert up.status()["islands"] == []


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_island_whose_relay_dies_is_started_again(sandbox, cluster, stream, ranks):
    up = cluster(options=ALONE)
    broker = up.status()["broker"]["pid"]
    island = join(sandbox, "--ranks", ranks)
    client = stream.spawn("work,log=ran,await=go", count=20)
    stream.wait_for_log("ran")
    worker = workers(up.status())[0]["pid"]
    (relay,) = set(sandbox.processes("inspand")) - {broker, worker if ranks > 1 else 0}
    os.kill(relay, signal.SIGKILL)
    up.wait_for(lambda status: any(w["pid"] != worker for w in workers(status)), "a new island")
    stream.release("go")
    client.wait()
    up.down()
    island.wait()
    assert "starting again" in next(up.dir.glob("island*.log")).read_text()


def test_an_island_is_started_again_once_it_has_no_worker(sandbox, cluster, stream):
    up = cluster(options=ALONE)
    island = join(sandbox, "--ranks", 3)
    first, last = (worker["pid"] for worker in workers(wait_for_workers(up, 2)))
    os.kill(first, signal.SIGKILL)
    assert workers(wait_for_workers(up, 1))[0]["pid"] == last
    os.kill(last, signal.SIGKILL)
    wait_for_workers(up, 2)
    stream.run(count=20)
    up.down()
    island.wait()


def test_an_island_across_hosts_is_started_again_too(sandbox, bed, cluster, stream):
    up = cluster(options=[*ALONE, "--listen", "--silence", "1s"])
    island = join(sandbox, "--hosts", "h2,h3", "--ranks", 3)
    before = {worker["pid"] for worker in workers(wait_for_workers(up, 2))}
    for pid in before:
        os.kill(pid, signal.SIGKILL)
    up.wait_for(lambda status: {w["pid"] for w in workers(status)} - before, "new workers")
    stream.run(count=20)
    up.down()
    island.wait()


def test_islands_outlive_a_brokers_restart(sandbox, cluster, stream):
    up = cluster(options=ALONE)
    islands = [join(sandbox), join(sandbox, "--ranks", 2)]
    before = wait_for_workers(up, 2)
    client = stream.spawn("work,log=ran,await=go", count=50)
    stream.wait_for_log("ran")
    os.kill(before["broker"]["pid"], signal.SIGKILL)
    up.wait_for(lambda status: status["broker"]["pid"] != before["broker"]["pid"], "a new broker")
    after = wait_for_workers(up, 2)
    assert {w["pid"] for w in workers(after)} == {w["pid"] for w in workers(before)}
    stream.release("go")
    client.wait()
    up.down()
    for island in islands:
        island.wait()


def test_no_broker(sandbox, cluster):
    assert "no cluster is up" in sandbox.run("inspan", "join", status=69).stderr
    assert not sandbox.dir.exists()
    cluster(options=ALONE)
    procfs.kill_all(sandbox.processes)
    gone = sandbox.run("inspan", "join", "--silence", "500ms", status=69)
    assert "has no broker" in gone.stderr


@pytest.mark.parametrize("words", [["--idle", "5"], ["--idle", "0s"], ["--launcher", "srun"]])
def test_bad_usage(sandbox, words):
    assert words[0] in sandbox.run("inspan", "join", *words, status=2).stderr


def test_a_broker_that_does_not_listen_is_named(sandbox, bed, cluster):
    cluster(options=["--no-workers"])
    assert "--listen" in sandbox.run("inspan", "join", host="h2", status=2).stderr


def test_an_island_leaves_before_its_time_runs_out(sandbox, cluster):
    up = cluster(options=ALONE)
    script = "SLURM_JOB_ID=7 SLURM_JOB_END_TIME=$(($(date +%s) + 9)) inspan join"
    island = sandbox.spawn("sh", "-c", script)
    assert up.wait_for(lambda s: s["islands"], "the island")["islands"][0]["allocation"] == "7"
    island.wait()
    assert up.status()["islands"] == []


@pytest.mark.parametrize("end", ["cancelled", "killed"])
def test_two_allocations_work_for_a_login_node(sandbox, slurm, bed, cluster, stream, end):
    up = cluster(options=ALONE, env={"INSPAN_LOCAL": None})
    wide = slurm.sbatch("inspan join", "--nodes=2", "--exclude=h1")
    narrow = slurm.sbatch("inspan join --launcher srun", "-wh3", "-n2")
    status = wait_for_workers(up, 3)
    assert sorted((w["allocation"], w["host"], w["cores"]) for w in workers(status)) == [
        (wide.id, "h2", 1),
        (wide.id, "h3", 1),
        (narrow.id, "h3", 2),
    ]
    client = stream.spawn("work,log=ran,await=go", count=100)
    stream.wait_for_log("ran", 4)
    if end == "cancelled":
        wide.cancel()
    else:
        procfs.kill_all(lambda: sorted(set(sandbox.processes()) & of_job(wide)))
    wait_for_workers(up, 1)
    stream.release("go")
    client.wait()
    assert "h1" not in {entry.host for entry in stream.logged("ran")}
    up.down()
    narrow.wait()


def of_job(job):
    return set(procfs.with_variable("SLURM_JOB_ID", job.id))


@pytest.mark.slow
def test_a_waiting_broker_and_its_supervisor_use_no_cpu(sandbox, bed, cluster):
    up = cluster(options=["--no-workers", "--listen"])
    join(sandbox, host="h2")
    login = [pid for pid in bed.processes("h1") if procfs.name(pid).startswith("inspan")]
    before = sum(map(cpu_ticks, login))
    sandbox.run("inspan", "join", "--idle", "10s", host="h3")
    assert sum(map(cpu_ticks, login)) - before <= 10
    up.down()
