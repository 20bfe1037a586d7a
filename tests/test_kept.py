"""Named jobs: resuming them, refusing other jobs under their name, and their stores."""

import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import procfs, wire
from support.cluster import machine
from support.named import EBUSY, ECHANGED, EDAMAGED, EFULL, Named, once
from support.stream import ESTOPPED
from support.waiting import wait_until

MIB = 1 << 20
LOG = "work,log=ran"


@pytest.fixture
def named(sandbox):
    return Named(sandbox)


@pytest.fixture
def up(cluster):
    return cluster(env=machine(cores=4))


def wait_until_done(up, count):
    return up.wait_for_job(lambda job: job["done"] >= count, f"{count} results")


def wait_for_state(up, state):
    return up.wait_for_job(lambda job: job["state"] == state, f"a job that is {state}")


def half_done(named, **options):
    """A client of 200 packages, of which 100 are done and the rest wait for "gate"."""
    where = {key: options[key] for key in options.keys() & {"dir", "host"}}
    named.run("work,index=100-,error", LOG, count=200, status=1, **where)
    client = named.spawn("work,log=held,await=gate", LOG, count=200, **options)
    named.wait_for_log("held")
    return client


def kill(client):
    client.signal(signal.SIGKILL)
    client.wait(-signal.SIGKILL)


# Resuming


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_a_finished_job_is_replayed_and_not_run(stream, named, count):
    for _ in range(2):
        summary = stream.run(LOG, name="job", count=count, vary=True, size=5000, result_size=5000)
        assert summary["processed"] == count
        assert named.runs("ran") == once(count)


def test_a_rerun_runs_only_what_is_missing(named, up):
    """Slow packages travel alone, so none is held up by one that waits."""
    client = named.spawn("work,sleep=200000", "work,every=3,await=gate", LOG, count=4)
    wait_until_done(up, 2)
    up.down()
    assert client.wait(75).json()["processed"] == 0
    named.release("gate")
    up.up()
    assert named.run(LOG, count=4)["processed"] == 4
    assert named.runs("ran") == once(4)


def test_failures_run_again_and_successes_do_not(named, up):
    assert named.run(LOG, "work,every=10,error", count=50, status=1)["failed"] == 5
    summary = named.run(LOG, "work,index=20,segfault", count=50, status=1)
    assert [(each["index"], each["cause"]) for each in summary["failures"]] == [(20, "signal")]
    assert named.run("work,log=last", count=50)["processed"] == 50
    assert named.runs("last") == {20: 1}
    assert {index for index, runs in named.runs("ran").items() if runs > 1} == {0, 10, 20, 30, 40}


def test_a_job_that_stopped_at_a_failure_goes_on_when_it_is_mended(named, up):
    named.run("work,index=500,error", count=50000, on_error="stop", status=1)
    assert named.run(LOG, count=50000, on_error="stop")["processed"] == 50000
    assert min(named.runs("ran")) == 500


def test_limits_and_needs_may_change(named, up):
    kill(half_done(named))
    summary = named.run("work,log=later", count=200, retries=2, cores=2, timeout_ms=60000, window=7)
    assert summary["processed"] == 200
    assert named.runs("later") == once(200) - once(100)


def test_a_killed_client_cancels_its_attached_job_and_not_its_kept_one(stream, named, up):
    attached = stream.spawn("work,log=attached,hang")
    (lane,) = stream.wait_for_log("attached")
    kept = half_done(named)
    kill(attached)
    kill(kept)
    assert not wait_for_state(up, "cancelled")["kept"]
    wait_until(lambda: not procfs.is_alive(lane.pid), "the attached job's executor to end")
    named.release("gate")
    assert wait_for_state(up, "done")["done"] == 200
    assert named.run(LOG, count=200)["processed"] == 200
    assert named.runs("ran") == once(200)


def test_a_client_that_was_killed_while_sending_sends_the_rest(stream, named, up):
    rules = ["build,index=100,await=gate", LOG]
    client = stream.spawn(*rules, name="job", count=200)
    wait_until_done(up, 100)
    kill(client)
    assert "run it again" in wait_for_state(up, "stopped")["message"]
    stream.release("gate")
    assert stream.run(*rules, name="job", count=200)["processed"] == 200
    assert named.runs("ran") == once(200)


def test_a_detached_job_runs_without_a_client(named, up):
    assert named.run("work,await=gate", LOG, count=500, detached=True)["processed"] == 0
    named.release("gate")
    wait_for_state(up, "done")
    assert named.run(LOG, count=500)["processed"] == 500
    assert named.runs("ran") == once(500)


def test_a_name_has_one_client_at_a_time(named, up):
    first = half_done(named)
    second = named.run(count=200, status=None)
    assert (second["code"], second["processed"]) == (EBUSY, 0)
    assert "another client is sending job 'job'" in second["message"]
    named.release("gate")
    first.wait()
    assert named.runs("ran") == once(200)


def test_another_cluster_resumes_it_once_the_first_has_let_go(sandbox, named, cluster, up):
    other = cluster(dir=sandbox.root / "other")
    client = half_done(named)
    assert named.run(count=200, dir=other.dir, status=None)["code"] == EBUSY
    up.down()
    assert client.wait(75).json()["code"] == ESTOPPED
    assert named.run(LOG, count=200, dir=other.dir)["processed"] == 200
    up.up()
    assert named.run(LOG, count=200)["processed"] == 200
    assert named.runs("ran") == once(200)


def test_up_takes_up_the_jobs_that_down_stopped(named, up):
    half_done(named, detached=True).wait()
    up.down()
    named.release("gate")
    up.up()
    assert wait_for_state(up, "done")["done"] == 200
    assert named.runs("ran") == once(200)


def test_drain_keeps_the_results_of_what_was_running(sandbox, named, up):
    client = named.spawn(LOG, "work,await=gate", count=1000)
    named.wait_for_log("ran", 4)
    down = sandbox.spawn("inspan", "down", "--drain")
    up.wait_for(lambda status: status["broker"]["draining"], "the drain")
    named.release("gate")
    down.wait()
    client.wait(75)
    assert len(named.runs("ran")) < 1000
    up.up()
    assert named.run(LOG, count=1000)["processed"] == 1000
    assert named.runs("ran") == once(1000)


# Changes


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize(
    "change, words, most_replayed",
    [
        ({"shared_size": 1}, "the shared data has changed", 0),
        ({"altered": 0}, "package 0 has changed", 0),
        ({"altered": 60}, "package 60 has changed", 60),
        ({"altered": 199}, "package 199 has changed", 199),
        ({"count": 150}, "package 150 is missing", 150),
        ({"count": 201}, "package 200 is new", 200),
    ],
)
def test_other_data_is_refused(named, up, change, words, most_replayed, finished):
    if finished:
        named.run(LOG, count=200)
    else:
        half_done(named, detached=True).wait()
        assert not wire.ask(up.dir, "cancel", named.store)
    summary = named.run("work,await=gate", **{"count": 200} | change, status=2)
    assert summary["code"] == ECHANGED and words in summary["message"]
    assert summary["processed"] <= most_replayed
    assert named.run(LOG, count=200)["processed"] == 200
    assert named.runs("ran") == once(200)


def test_another_program_argument_or_directory_is_refused(sandbox, tree, up):
    def refusal(*words, **spawn):
        summary = sandbox.run(program, "--name=job", *words, status=2, **spawn).json()
        assert (summary["code"], summary["processed"]) == (ECHANGED, 0)
        return summary["message"]

    program = tree.program("stream")
    sandbox.run(program, "--name=job", "--count=5")
    assert "was '--count=5' and is now '--count=6'" in refusal("--count=6")
    assert "'--count=5' is missing" in refusal()
    assert "'--vary' is new" in refusal("--count=5", "--vary")

    shutil.copytree(sandbox.work / "job.inspan", sandbox.home / "job.inspan", symlinks=True)
    assert f"the directory was '{sandbox.work}'" in refusal("--count=5", cwd=sandbox.home)

    program = tree.program("stream-rebuilt")
    assert f"the program {program} has changed" in refusal("--count=5")


def test_a_forgotten_name_is_free_and_its_space_is_given_back(named, up):
    named.run(count=10, size=MIB)
    assert not wire.ask(up.dir, "forget", named.store)
    assert not named.store.exists()
    assert named.run(count=20)["processed"] == 20


# Sizes


@pytest.mark.unsanitized
@pytest.mark.parametrize("count, size", [(6_000_000, 16), (250, MIB)])
def test_a_backlog_and_results_larger_than_the_windows(named, cluster, count, size):
    sizes = {"count": count, "size": size, "result_size": size}
    up = cluster(options=["--no-workers"])
    named.run(**sizes, detached=True)
    assert procfs.peak_memory(up.status()["broker"]["pid"]) < 128 * MIB
    up.down()
    up.up(env=machine(cores=2))
    wait_for_state(up, "done")
    assert named.run("work,error", **sizes)["processed"] == count
    shutil.rmtree(named.store)


@pytest.mark.unsanitized
@pytest.mark.parametrize("count", [5_000_000, pytest.param(50_000_000, marks=pytest.mark.slow)])
def test_the_broker_answers_while_millions_are_cancelled_and_forgotten(named, cluster, count):
    up = cluster(2, options=["--silence", "2s"])
    named.run("work,hang", count=count, detached=True, timeout_s=300)
    broker = up.status()["broker"]["pid"]
    for request in ("cancel", "forget"):
        with ThreadPoolExecutor() as pool:
            refusal = pool.submit(wire.ask, up.dir, request, named.store)
            while not refusal.done():
                assert up.status()["broker"]["pid"] == broker
        assert not refusal.result()
    assert not named.store.exists()
    assert "lost" not in up.log()


# Disks


@pytest.fixture
def small_disk(sandbox, bed):
    """Gives the working directory of h1 that many bytes."""

    def resize(size, options="remount,"):
        bed.run(
            "h1", ["mount", "-t", "tmpfs", "-o", f"{options}size={size}", "tmpfs", sandbox.work]
        )

    resize(4 * MIB, "")
    return resize


def is_full(sandbox, bed):
    return int(bed.run("h1", ["stat", "-f", "-c", "%a", sandbox.work])) == 0


def test_work_goes_on_if_room_comes_soon(sandbox, bed, small_disk, named, up):
    log = sandbox.home / "ran"
    client = named.spawn(f"work,log={log}", count=400, result_size=30000)
    wait_until(lambda: is_full(sandbox, bed), "the disk to fill")
    assert up.status()["jobs"][0]["done"] * 30000 < 4 * MIB
    small_disk(100 * MIB)
    assert client.wait().json()["processed"] == 400
    assert named.runs(log) == once(400)


def test_a_disk_that_stays_full_stops_the_job_and_no_other(sandbox, small_disk, stream, named, up):
    sizes = {"count": 400, "result_size": 30000}
    stopped = named.run(**sizes, window=10, status=75)
    assert stopped["code"] == EFULL and str(named.store) in stopped["message"]
    assert stopped["processed"] > 0
    stream.run(count=10)
    small_disk(100 * MIB)
    log = sandbox.home / "ran"
    assert named.run(f"work,log={log}", **sizes)["processed"] == 400
    assert min(named.runs(log)) >= stopped["processed"]


def flip(data, chance):
    for place in chance.sample(range(len(data) // 2, len(data)), 5):
        data[place] ^= 1 << chance.randrange(8)
    return data


DAMAGE = {
    "flipped bits": flip,
    "cut short": lambda data, chance: data[: len(data) // 2],
    "emptied": lambda data, chance: b"",
    "another file": lambda data, chance: chance.randbytes(len(data)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_named_and_left_as_it_is(stream, named, up, damage):
    sizes = {"count": 300, "size": 3000, "result_size": 3000}
    named.run(**sizes)
    database = named.store / "store.db"
    damaged = DAMAGE[damage](bytearray(database.read_bytes()), random.Random(1))
    database.write_bytes(damaged)
    for _ in range(2):
        summary = named.run(LOG, **sizes, status=None)
        assert summary["code"] == EDAMAGED and str(named.store) in summary["message"]
    assert database.read_bytes() == damaged
    assert not named.runs("ran")
    stream.run(name="other")


def test_a_store_whose_owner_cannot_be_proved_gone_is_taken_only_on_request(
    sandbox, bed, named, cluster
):
    cluster(env=machine(cores=4))
    half_done(named)
    bed.kill("h1")
    other = cluster(hosts=["h2"], dir=sandbox.root / "other")
    there = {"count": 200, "dir": other.dir, "host": "h2"}
    refused = named.run(**there, status=None)
    assert refused["code"] == EBUSY and "h1" in refused["message"]
    assert named.run(LOG, **there, take_over=True)["processed"] == 200
    assert named.runs("ran") == once(200)


def test_a_cluster_inherits_no_store_from_another_at_the_same_path(sandbox, bed, named, cluster):
    own = Path("/run/cluster")  # each host has its own /run
    for host in ("h1", "h2"):
        cluster(hosts=[host], dir=own, options=["--listen"], env=machine(cores=4))
    client = half_done(named, dir=own, host="h1")
    assert named.run(count=200, dir=own, host="h2", status=None)["code"] == EBUSY
    named.release("gate")
    client.wait()
