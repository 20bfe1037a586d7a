"""The asynchronous interface. tests/programs/async.c checks the header's promises on each run."""

import pytest

from support import procfs
from support.cluster import machine
from support.stream import ECALLBACK, ECANCELLED, EFAILED, ENDLESS, ENOCLUSTER, ESTOPPED, Stream
from support.waiting import wait_until


@pytest.fixture
def client(sandbox, tree):
    return Stream(sandbox, tree.program("async"))


def codes(summary):
    return [job["code"] for job in summary["ended"]]


def test_several_jobs_on_one_client(client, any_cluster):
    summary = client.run(jobs=5, count=30_000, size=100, vary=True, shared_size=100_000)
    assert (summary["connect"], codes(summary)) == (0, [0] * 5)
    jobs = summary["status"]["jobs"]
    assert [(job["state"], job["done"]) for job in jobs] == [("done", 30_000)] * 5
    assert summary["status"]["broker"]["pid"] == any_cluster.status()["broker"]["pid"]


def test_a_thousand_small_jobs(client, cluster):
    cluster(ranks=2)
    assert codes(client.run(jobs=1000, count=2)) == [0] * 1000


@pytest.mark.parametrize("count", [0, 1000])
def test_it_starts_a_cluster_when_asked(client, count):
    summary = client.run(count=count)
    assert (summary["connect"], codes(summary)) == (0, [0])


def test_without_a_cluster_everything_ends_with_the_same_error(sandbox, client):
    summary = client.run(jobs=2, count=10, no_start=True)
    assert [summary["connect"], *codes(summary), summary["status"]] == [ENOCLUSTER] * 4
    assert not sandbox.dir.exists()


def test_the_directory_can_be_chosen(sandbox, client, cluster):
    other = cluster(dir=sandbox.root / "other")
    summary = client.run(jobs=0, dir=other.dir, no_start=True)
    assert summary["status"]["broker"]["dir"] == str(other.dir)


@pytest.mark.parametrize("window", [1, 10])
def test_writes_wait_for_room(client, cluster, window):
    cluster()
    assert client.run(count=1000, window=window)["ended"][0]["most_ahead"] == window


def test_large_packages_fill_the_window_sooner(client, cluster):
    cluster(env=machine(cores=2))
    (job,) = client.run(count=200, size=2**20)["ended"]
    assert job["code"] == 0
    assert job["most_ahead"] < 64


def test_failures_come_in_their_turn(client, cluster):
    cluster()
    (job,) = client.run("work,index=7,segfault", "work,index=9,error", count=100)["ended"]
    assert (job["code"], job["processed"]) == (EFAILED, 98)
    assert [(f["index"], f["cause"]) for f in job["failures"]] == [(7, "signal"), (9, "error")]


def test_a_paused_job_holds_up_no_other_on_the_same_client(client, any_cluster):
    summary = client.run(scenario="pause", jobs=3, count=5000, result_size=10_000)
    assert codes(summary) == [0] * 3
    assert summary["ended"][-1]["number"] == 0


def test_cancel_ends_one_job(client, cluster):
    cluster(ranks=2)
    # Without a window, all of the job could have run before its first result is read.
    summary = client.run(scenario="cancel", jobs=2, count=100_000, window=10_000)
    ended = {job["number"]: (job["code"], job["processed"]) for job in summary["ended"]}
    assert ended == {0: (ECANCELLED, 1), 1: (0, 100_000)}
    assert sorted(job["state"] for job in summary["status"]["jobs"]) == ["cancelled", "done"]


def test_the_end_of_a_cancelled_job_comes_when_nothing_of_it_runs(client, cluster):
    cluster(ranks=2, env=machine(cores=2))
    rules = "work,index=0,await=hung", "work,index=1,log=hung,hang"
    summary = client.run(*rules, scenario="cancel", count=2)
    (job,) = summary["status"]["jobs"]
    assert (job["state"], job["running"]) == ("cancelled", 0)
    assert not procfs.is_alive(client.logged("hung")[0].pid)


def test_a_callbacks_error_ends_its_job(client, cluster):
    cluster()
    (job,) = client.run("process,index=5,error", count=ENDLESS)["ended"]
    assert (job["code"], job["processed"]) == (ECALLBACK, 6)


def test_close_from_a_callback_cancels_all_jobs(client, cluster):
    up = cluster()
    assert codes(client.run(scenario="close", jobs=3, count=ENDLESS)) == [ECANCELLED] * 3
    wait_until(
        lambda: [job["state"] for job in up.status()["jobs"]] == ["cancelled"] * 3, "cancellations"
    )


def test_down_stops_its_jobs(client, cluster):
    up = cluster(ranks=2)
    run = client.spawn(jobs=2, count=ENDLESS, no_start=True)
    up.wait_for(lambda status: sum(job["done"] > 0 for job in status["jobs"]) == 2, "two jobs")
    up.down()
    assert codes(run.wait().json()) == [ESTOPPED] * 2
