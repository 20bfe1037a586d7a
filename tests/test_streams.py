"""Streams of packages that all succeed: sizes, order, flow control and sharing.

The program checks each result itself, so `stream.run` alone asserts that all came once and right.
"""

import os
import pty
import re
import select
import signal
from collections import Counter

import pytest

from support import procfs
from support.cluster import machine
from support.stream import ECALLBACK, ELIMIT, ENDLESS, ENOFIT
from support.waiting import DEADLINE_S, wait_until

KIB, MIB, GIB = 2**10, 2**20, 2**30
MEMORY_BUDGET = 64 * MIB
HOUR_S = 3600


def packages(entries):
    return sorted(entry.package for entry in entries)


# ---- Counts and sizes ----


def test_each_package_runs_once(stream, any_cluster):
    lanes = any_cluster.cores()
    for count in (0, 1, lanes - 1, lanes + 1, 3000):
        summary = stream.run(f"work,log=ran{count}", count=count)
        assert summary["processed"] == count
        assert packages(stream.logged(f"ran{count}")) == list(range(count))
    assert [job["state"] for job in any_cluster.status()["jobs"]] == ["done"] * 5


def test_packages_and_results_of_any_size(stream, any_cluster):
    for size, result_size, count in [
        (0, 0, 300_000),
        (0, 7, 100_000),
        (13, 0, 100_000),
        (16, 16, 1_000_000),
        (5 * KIB + 1, 70 * KIB, 500),
        (MIB, MIB, 40),
    ]:
        stream.run(count=count, size=size, result_size=result_size)
    for size, count in [(3, 100_000), (100 * KIB, 500), (9 * MIB, 12)]:
        stream.run(count=count, size=size, result_size=size, vary=True)


def test_a_package_or_result_larger_than_the_window_arrives(stream, any_cluster):
    stream.run(count=3, size=40 * MIB)
    stream.run(count=3, result_size=40 * MIB)


@pytest.mark.slow
@pytest.mark.parametrize("what", ["size", "result_size", "shared_size"])
def test_the_largest_that_is_allowed(stream, cluster, what):
    cluster(ranks=2)
    stream.run(**{what: GIB}, timeout_s=HOUR_S)


def test_a_package_past_the_limit_is_refused(stream, cluster):
    cluster()
    summary = stream.run("build,index=5,oversize", count=10, status=2)
    assert summary["code"] == ELIMIT
    assert re.search(r"package 5 .*1 GiB", summary["message"])
    assert summary["lowest_missing"] <= 5


def test_shared_data_past_the_limit_is_refused(stream):
    summary = stream.run(shared_size=GIB + 1, status=2)
    assert (summary["code"], summary["built"]) == (ELIMIT, 0)
    assert re.search(r"shared data .*1 GiB", summary["message"])


def test_a_job_that_fits_no_worker_says_why(stream, cluster):
    cluster(env=machine(cores=4))
    summary = stream.run(cores=5, status=2)
    assert summary["code"] == ENOFIT
    assert re.search(r"5 cores.* has 4", summary["message"])


@pytest.mark.slow
@pytest.mark.unsanitized
def test_indices_past_32_bits(stream, cluster):
    up = cluster(ranks=2)
    count, bad = 2**32 + 1000, 2**32 + 7
    options = {"count": count, "size": 0, "result_size": 0, "on_error": "ignore"}
    summary = stream.run(f"work,index={bad},error", **options, timeout_s=HOUR_S)
    assert [failure["index"] for failure in summary["failures"]] == [bad]
    assert up.status()["jobs"][0]["done"] == summary["processed"] == count - 1


@pytest.mark.unsanitized
def test_more_messages_than_mpi_promises_tags(stream, cluster):
    cluster(ranks=2)
    assert stream.run(count=2**15 + 100, window=1, timeout_s=300)["most_ahead"] == 1


# ---- Shared data ----


def test_shared_data_reaches_every_lane(stream, any_cluster):
    lanes = any_cluster.cores()
    for size in (1, 4 * KIB + 1, 9 * MIB):
        job = stream.spawn(f"work,log=ran{size},await=go{size}", count=lanes, shared_size=size)
        assert len({entry.pid for entry in stream.wait_for_log(f"ran{size}", lanes)}) == lanes
        stream.release(f"go{size}")
        job.wait()


@pytest.mark.parametrize("ranks", [3, 6])
def test_shared_data_crosses_the_network_once_for_each_node(stream, bed, cluster, ranks):
    for host in bed.hosts:
        bed.set_env(host, **machine(cores=2))
    lanes, size = cluster(ranks=ranks, hosts=bed.hosts).cores(), 16 * MIB
    job = stream.spawn("work,log=ran,await=go", count=lanes, shared_size=size)
    stream.wait_for_log("ran", lanes)
    stream.release("go")
    job.wait()
    for host in bed.hosts[1:]:
        assert size < bed.bytes_received(host) < 1.5 * size


def test_setup_and_teardown_come_once_for_each_lane(stream, cluster):
    cluster(env=machine(cores=3))
    job = stream.spawn("setup,log=up", "teardown,log=down", "work,await=go", count=100_000)
    stream.wait_for_log("up", 3)
    stream.release("go")
    job.wait()
    assert sorted(stream.logged("up")) == sorted(stream.logged("down"))
    assert len(stream.logged("up")) == 3


# ---- Order and flow ----


def test_the_window_bounds_what_is_built_ahead(stream, any_cluster):
    for window in (1, 2, 7, 1000):
        # The first package ends only once the window is full.
        rules = f"work,index=0,await=full{window}", f"build,index={window - 1},log=full{window}"
        assert stream.run(*rules, count=window * 100, window=window)["most_ahead"] == window


def test_unordered_results_pass_a_slow_package(stream, any_cluster):
    rules = "work,index=0,await=last", "process,index=9999,log=last"
    assert stream.run(*rules, count=10_000, unordered=True)["out_of_order"] > 0


def test_unordered_results_pass_a_slow_package_by_more_than_the_window(stream, cluster):
    cluster(env=machine(cores=2))
    rules = "work,index=0,await=last", "process,index=499,log=last"
    assert stream.run(*rules, count=500, window=4, unordered=True)["most_ahead"] == 4


@pytest.mark.parametrize("index", [0, 50_000])
def test_a_package_leaves_while_the_next_build_blocks(stream, cluster, index):
    cluster(ranks=2)
    stream.run(f"work,index={index},log=ran", f"build,index={index + 1},await=ran", count=60_000)


def test_slow_callbacks_do_not_look_like_a_dead_client(stream, cluster):
    up = cluster(options=["--silence", "1s"])
    jobs = [
        stream.spawn(f"{stage},index=5,log=in,await=go", f"work,log={stage}", count=10, window=2)
        for stage in ("build", "process")
    ]
    stream.wait_for_log("in", 2)
    since_s = up.status()["broker"]["uptime_s"]
    status = up.wait_for(lambda now: now["broker"]["uptime_s"] > since_s + 3, "three silences")
    assert status["broker"]["clients"] >= 2
    stream.release("go")
    for job, stage in zip(jobs, ("build", "process"), strict=True):
        job.wait()
        assert packages(stream.logged(stage)) == list(range(10))


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("count", "size"),
    [(20_000_000, 16), (3000, 256 * KIB), pytest.param(10**9, 16, marks=pytest.mark.slow)],
)
def test_memory_is_flat_behind_a_slow_first_package(sandbox, stream, cluster, count, size):
    up = cluster(ranks=2, env=machine(cores=2))
    rules = "work,index=0,await=go", f"process,index={count - 1},log=last,await=measured"
    job = stream.spawn(*rules, count=count, size=size, result_size=size)
    assert up.wait_for_stall()["submitted"] < count / 10
    stream.release("go")
    wait_until(lambda: stream.logged("last") or job.returncode is not None, "the end", HOUR_S)
    assert sandbox.peak_memory() < MEMORY_BUDGET
    stream.release("measured")
    job.wait()


def test_slow_packages_after_quick_ones_spread_over_all_lanes(stream, any_cluster):
    lanes, quick = any_cluster.cores(), 300_000
    stream.run(f"work,index={quick}-,log=slow,sleep=250000", count=quick + 4 * lanes)
    assert len(stream.logged("slow")) == 4 * lanes
    by_lane = Counter(entry.pid for entry in stream.logged("slow"))
    assert len(by_lane) == lanes
    assert max(by_lane.values()) <= 8


def test_a_client_that_stops_reading_holds_up_no_other(sandbox, stream, any_cluster):
    count = 20_000
    reader = stream.spawn("process,index=0,await=go", count=count, result_size=20 * KIB)
    assert any_cluster.wait_for_stall()["done"] < count / 2
    # This job ends only if it gets every lane.
    lanes = any_cluster.cores()
    other = stream.spawn("work,log=ran,await=all", count=lanes)
    stream.wait_for_log("ran", lanes)
    stream.release("all")
    other.wait()
    stream.release("go")
    reader.wait()


# ---- Several clients ----


def spawn_endless(stream, **options):
    return stream.spawn("work,sleep=1000", count=ENDLESS, **options)


def wait_for_shares(up, expected):
    """`expected` has a (priority, lanes) for each unfinished job."""

    def shares(status):
        live = [job for job in status["jobs"] if job["state"] in ("waiting", "running")]
        return sorted((job["priority"], job["lanes"]) for job in live)

    return up.wait_for(lambda status: shares(status) == sorted(expected), f"shares of {expected}")


def test_equal_jobs_share_the_lanes_evenly(stream, any_cluster):
    jobs = []
    for count in (1, 2, 3):
        jobs.append(spawn_endless(stream))
        wait_for_shares(any_cluster, [(0, 6 // count)] * count)
    jobs[0].signal(signal.SIGKILL)
    wait_for_shares(any_cluster, [(0, 3)] * 2)


def test_a_higher_priority_takes_all_lanes_and_gives_them_back(stream, any_cluster):
    spawn_endless(stream, priority=-1)
    wait_for_shares(any_cluster, [(-1, 6)])
    urgent = spawn_endless(stream, priority=5)
    status = wait_for_shares(any_cluster, [(-1, 0), (5, 6)])
    assert next(job for job in status["jobs"] if job["priority"] == -1)["waiting_for"]
    urgent.signal(signal.SIGKILL)
    wait_for_shares(any_cluster, [(-1, 6)])


def test_lanes_that_a_higher_priority_cannot_use_go_to_others(stream, cluster):
    cluster(env=machine(cores=2))
    urgent = stream.spawn("work,log=began,await=go", priority=5)
    stream.wait_for_log("began")
    stream.run(count=1000)
    stream.release("go")
    urgent.wait()


def test_more_jobs_than_lanes_all_advance(stream, cluster):
    up = cluster(env=machine(cores=1))
    for _ in range(3):
        spawn_endless(stream)
    up.wait_for(lambda status: sum(job["done"] > 0 for job in status["jobs"]) == 3, "three turns")


def test_many_clients_each_get_their_own_results(stream, any_cluster):
    sizes = range(0, 40, 5)
    jobs = [stream.spawn(count=50_000, size=n, result_size=n + 1, shared_size=n) for n in sizes]
    for job in jobs:
        job.wait()


# ---- Cancellation ----


def assert_cancelled(up, stream):
    """The package in the log 'hung' is ended, and the cluster is as good as before."""
    job = up.wait_for_job(lambda job: job["state"] == "cancelled", "the job to be cancelled")
    assert (job["running"], job["lanes"]) == (0, 0)
    hung = stream.logged("hung")[0].pid
    wait_until(lambda: not procfs.is_alive(hung), "the running package to end")
    stream.run(count=1000)


@pytest.mark.parametrize(("stage", "index"), [("build", 4), ("process", 1), ("failed", 2)])
def test_a_callback_cancels_the_job(stream, cluster, stage, index):
    up = cluster(ranks=2, env=machine(cores=2))
    rules = ["work,index=2,log=began,error", f"{stage},index={index},await=hung,error"]
    # The hanging package is built late, so that it shares no batch with the others.
    rules += ["build,index=3,await=began", "work,index=3,log=hung,hang"]
    summary = stream.run(*rules, count=4, status=1)
    assert summary["code"] == ECALLBACK
    assert re.search(rf"`{stage}`.* {index}\b", summary["message"])
    assert summary["lowest_missing"] <= index + 1
    assert_cancelled(up, stream)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "interrupt"])
def test_the_clients_death_cancels_its_job(stream, any_cluster, number):
    job = stream.spawn("work,index=1000,log=hung,hang", count=ENDLESS)
    stream.wait_for_log("hung")
    job.signal(number)
    job.wait(-number)
    assert_cancelled(any_cluster, stream)


# ---- The progress bar ----


class Terminal:
    """Runs the program with a terminal as its standard error."""

    def __init__(self, sandbox, words):
        self.fd, end = pty.openpty()
        self.job = sandbox.spawn(*words, stderr=end)
        os.close(end)
        self.text = ""

    def read(self):
        assert select.select([self.fd], [], [], DEADLINE_S)[0], f"only {self.text!r}"
        try:
            self.text += os.read(self.fd, 4096).decode()
        except OSError:
            return False
        return True

    def read_until(self, text):
        while text not in self.text:
            assert self.read(), f"no {text!r} in {self.text!r}"

    def finish(self):
        """Returns the lines that are left on the screen."""
        while self.read():
            pass
        os.close(self.fd)
        self.job.wait()
        return [line.split("\r\033[K")[-1] for line in self.text.split("\r\n")]


@pytest.mark.parametrize(("total", "middle"), [(10, "50% 5/10"), (0, "5 done")])
def test_a_terminal_shows_progress(sandbox, stream, total, middle):
    words = stream.words("work,index=5,await=go,print=hello", count=10, total=total, window=1)
    terminal = Terminal(sandbox, words)
    terminal.read_until(middle)
    stream.release("go")
    printed, bar, rest = terminal.finish()
    assert printed.endswith("hello 5") and middle not in printed
    assert "100% 10/10" in bar
    assert rest == ""


def test_no_progress_when_it_is_off_or_there_is_no_terminal(sandbox, stream):
    slow = {"count": 10, "total": 10, "window": 1}
    terminal = Terminal(sandbox, stream.words("work,sleep=100000", no_progress=True, **slow))
    assert stream.spawn("work,sleep=100000", **slow).wait().stderr == ""
    assert terminal.finish() == [""]
