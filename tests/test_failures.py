"""Failures of user code, what it prints, and whose fault a failure is."""

import os
import re
import shutil
import socket

import pytest

from support.cluster import machine
from support.stream import EFAILED, EINVAL, ESETUP
from support.waiting import wait_until

MIB = 2**20
TIMEOUT_MS = 1000

# For each action: the cause that is reported, and what its message must say.
FAULTS = {
    "error": ("error", r"planned error \d+"),
    "segfault": ("signal", r"SIGSEGV|Segmentation fault"),
    "exit=7": ("exit", r"status 7"),
    "exit=0": ("exit", r"status 0"),
    "hang": ("timeout", rf"timeout of {TIMEOUT_MS} ms"),
    "oversize": ("error", r"result .* 1 GiB"),
}


def indices(summary):
    return [failure["index"] for failure in summary["failures"]]


# ---- One package fails ----


@pytest.mark.parametrize("action", FAULTS)
def test_a_failure_is_that_packages_alone(stream, any_cluster, action):
    cause, message = FAULTS[action]
    count, bad = 100_000, [0, 54_321, 99_999]
    rules = [f"work,index={index},log=bad,{action}" for index in bad]
    timeout_ms = TIMEOUT_MS if action == "hang" else 0
    summary = stream.run(*rules, count=count, timeout_ms=timeout_ms, status=1)

    assert (summary["code"], summary["processed"]) == (EFAILED, count - 3)
    assert indices(summary) == bad
    for failure in summary["failures"]:
        hosts = {entry.host for entry in stream.logged("bad") if entry.package == failure["index"]}
        assert (failure["cause"], failure["attempts"]) == (cause, 1)
        assert failure["host"] in hosts
        assert re.search(message, failure["message"])
    told = "3 packages failed; package {index} failed on {host}: {message}"
    assert summary["message"] in [told.format(**failure) for failure in summary["failures"]]
    (job,) = any_cluster.status()["jobs"]
    assert (job["state"], job["done"], job["failed"]) == ("failed", count - 3, 3)
    assert job["set_aside"] == []


def test_a_crash_does_not_run_the_finished_packages_of_its_batch_as_retries(stream, cluster):
    cluster(ranks=2)
    rules = "work,log=ran", "work,index=1500,segfault"
    assert indices(stream.run(*rules, count=2000, on_error="ignore")) == [1500]
    assert {entry.attempt for entry in stream.logged("ran")} == {0}
    assert [entry.package for entry in stream.logged("ran")].count(1500) == 1


def test_a_timeout_counts_for_each_package_and_not_while_it_waits(stream, cluster):
    cluster(env=machine(cores=1))
    rules = "setup,sleep=1200000", "work,index=1000-,sleep=100000"
    stream.run(*rules, count=1015, timeout_ms=TIMEOUT_MS)


def test_every_package_fails(stream, any_cluster):
    summary = stream.run("work,error", count=500, status=1)
    assert indices(summary) == list(range(500))
    assert "500 packages failed" in summary["message"]
    assert any_cluster.status()["jobs"][0]["set_aside"] == []


def test_failures_come_once_in_an_unordered_job(stream, any_cluster):
    summary = stream.run("work,every=97,error", count=20_000, unordered=True, on_error="ignore")
    assert sorted(indices(summary)) == list(range(0, 20_000, 97))


def test_a_crash_disturbs_no_other_job(stream, cluster):
    cluster(ranks=2, env=machine(cores=2))
    other = stream.spawn("work,index=0,log=began,await=go", count=100_000)
    stream.wait_for_log("began")
    assert stream.run("work,segfault", count=20, status=1)["failed"] == 20
    stream.release("go")
    other.wait()
    assert len(stream.logged("began")) == 1


# ---- Retries and levels ----


@pytest.mark.parametrize("action", ["error", "segfault", "exit=7", "hang"])
def test_retries(stream, cluster, action):
    cluster(ranks=2, env=machine(cores=2))
    rules = ["work,index=3-4,log=ran", f"work,index=3,attempts=2,{action}"]
    timeout_ms = TIMEOUT_MS if action == "hang" else 0
    options = {"count": 50, "retries": 2, "timeout_ms": timeout_ms}
    (failure,) = stream.run(*rules, f"work,index=4,{action}", **options, status=1)["failures"]
    assert (failure["index"], failure["attempts"]) == (4, 3)
    assert failure["host"] == socket.gethostname()
    ran = sorted((entry.package, entry.attempt) for entry in stream.logged("ran"))
    assert ran == [(index, attempt) for index in (3, 4) for attempt in range(3)]


def test_a_job_whose_retries_succeed_succeeds(stream, any_cluster):
    assert stream.run("work,every=10,attempts=1,error", count=5000, retries=1)["failed"] == 0


@pytest.mark.parametrize(
    ("level", "status", "state"), [("continue", 1, "failed"), ("ignore", 0, "done")]
)
def test_levels_that_run_everything(stream, cluster, level, status, state):
    up = cluster()
    summary = stream.run("work,every=1000,error", count=10_000, on_error=level, status=status)
    assert indices(summary) == list(range(0, 10_000, 1000))
    assert summary["processed"] == 9990
    assert up.status()["jobs"][0]["state"] == state


@pytest.mark.parametrize("unordered", [False, True], ids=["ordered", "unordered"])
def test_stop_delivers_all_below_the_failure(stream, any_cluster, unordered):
    # The first package is still running when the failure comes. All take some time, or later
    # results could fill the window while the bad one is queued behind the first, which awaits it.
    rules = "work,index=0,await=bad,sleep=100000", "work,index=2000,log=bad,error", "work,sleep=50"
    summary = stream.run(*rules, count=10**9, on_error="stop", unordered=unordered, status=1)
    assert (summary["code"], indices(summary)) == (EFAILED, [2000])
    assert summary["lowest_missing"] > 2000
    assert summary["built"] < 10**8


def test_stop_hands_out_nothing_more(stream, cluster):
    cluster(env=machine(cores=1))
    rules = "work,log=ran,sleep=20000", "work,index=5,error"
    summary = stream.run(*rules, count=1000, on_error="stop", status=1)
    assert indices(summary) == [5]
    # The lane may already hold a few more.
    assert summary["processed"] + 1 <= len(stream.logged("ran")) < 10


def test_stop_reports_the_lowest_failure(stream, cluster):
    cluster(env=machine(cores=2))
    rules = "work,index=0,await=later,sleep=100000,error", "work,index=7,log=later,error"
    summary = stream.run(*rules, count=100, on_error="stop", status=1)
    assert indices(summary)[0] == 0
    assert "package 0 failed" in summary["message"]


# ---- What user code prints ----


def printed(job, word):
    return sorted(map(int, re.findall(rf"\b{word} (\d+)$", job.stderr, re.MULTILINE)))


def test_all_that_is_printed_reaches_the_clients_standard_error(stream, any_cluster):
    rules = "setup,log=lanes,print=up", "work,print=out,eprint=err", "teardown,print=down"
    job = stream.spawn(*rules, count=5000).wait()
    lanes = len(stream.logged("lanes"))
    assert printed(job, "out") == printed(job, "err") == list(range(5000))
    assert printed(job, "up") == printed(job, "down") == [0] * lanes
    assert len(job.stderr.splitlines()) == 10_000 + 2 * lanes
    assert job.json()["processed"] == 5000


@pytest.mark.parametrize("action", ["segfault", "exit=7", "hang"])
def test_last_words_are_not_lost(stream, cluster, action):
    cluster(ranks=2)
    rule = f"work,index=9,print=out,eprint=err,{action}"
    job = stream.spawn(rule, count=10, timeout_ms=TIMEOUT_MS).wait(1)
    assert printed(job, "out") == printed(job, "err") == [9]


def test_what_a_failing_setup_prints_is_not_lost(stream, cluster):
    cluster(ranks=2)
    assert printed(stream.spawn("setup,print=why,segfault").wait(1), "why")


def test_a_callback_can_take_what_is_printed(stream, cluster):
    cluster()
    job = stream.spawn("work,print=out", count=10, capture=True).wait()
    assert job.json()["printed_bytes"] == len("out 0\n") * 10
    assert job.stderr == ""


@pytest.mark.unsanitized
def test_printing_without_end_fills_no_memory(sandbox, stream, cluster):
    up = cluster(ranks=2, env=machine(cores=2))
    reader, writer = os.pipe()
    sandbox.spawn(*stream.words("work,flood"), stderr=writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        for _ in range(200):
            assert len(pipe.read(MIB)) == MIB
        # From here on nobody reads.
        stream.run(count=1_000_000)
        assert sorted(job["state"] for job in up.status()["jobs"]) == ["done", "running"]
        assert sandbox.peak_memory() < 64 * MIB


def test_printing_without_end_is_timed_out(stream, cluster):
    cluster(ranks=2)
    summary = stream.run("work,index=1,flood", count=3, timeout_ms=300, capture=True, status=1)
    assert [(f["index"], f["cause"]) for f in summary["failures"]] == [(1, "timeout")]
    assert summary["printed_bytes"] > 0


def test_a_closed_standard_error_raises_no_sigpipe(sandbox, stream):
    reader, writer = os.pipe()
    os.close(reader)
    sandbox.run(*stream.words("work,print=out", count=1000), stderr=writer)
    os.close(writer)


# ---- Faults of a node ----


def test_a_setup_that_fails_everywhere_fails_the_job(stream, any_cluster):
    for action, message in [
        ("error", "planned error in setup"),
        ("segfault", FAULTS["segfault"][1]),
        ("exit=7", "status 7"),
    ]:
        summary = stream.run(f"setup,{action}", count=10**9, retries=5, status=1)
        assert (summary["code"], summary["failed"]) == (ESETUP, 0)
        assert re.search(message, summary["message"])
    stream.run(count=1000)


def test_a_program_that_cannot_serve_fails_the_job(sandbox, stream, any_cluster):
    (sandbox.work / "text").write_text("no program\n")
    for program, message in [
        ("./missing", "missing.*No such file"),
        ("./text", "text.*Permission denied"),
        ("/bin/true", "inspan_serve"),
    ]:
        job = stream.spawn(program=program, count=1000).wait(None)
        assert job.returncode in (1, 2), job
        assert re.search(message, job.json()["message"])
        assert job.json()["failed"] == 0


def test_a_program_that_never_called_serve_cannot_submit_itself(sandbox, stream):
    summary = stream.run(no_serve=True, status=2)
    assert summary["code"] == EINVAL
    assert "inspan_serve" in summary["message"]
    assert not sandbox.dir.exists()


def test_a_program_that_never_called_serve_can_submit_another(stream):
    stream.run(no_serve=True, program=stream.program, count=1000)


def assert_set_aside(up, job, hosts, reason):
    aside = up.status()["jobs"][-1]["set_aside"]
    assert sorted(entry["host"] for entry in aside) == hosts
    assert all(re.search(reason, entry["reason"]) for entry in aside)
    for host in hosts:
        assert re.search(rf"{host} is set aside: .*({reason})", job.stderr)


@pytest.mark.parametrize("host", ["h1", "h3"])
@pytest.mark.parametrize(
    ("stage", "action"), [("setup", "error"), ("work", "error"), ("work", "segfault")]
)
def test_a_node_that_fails_alone_is_set_aside(stream, three_hosts, host, stage, action):
    rules = f"{stage},host={host},log=tried,{action}", "work,await=tried,sleep=2000"
    job = stream.spawn(*rules, count=600).wait()
    assert_set_aside(three_hosts, job, [host], f"planned error|{FAULTS['segfault'][1]}")
    # Only for that job.
    stream.run(f"work,host={host},log=back", "work,await=back", count=100)


def test_a_failing_node_does_not_stop_a_job(stream, three_hosts):
    rules = "work,host=h2,error", "work,sleep=10000"
    job = stream.spawn(*rules, count=400, on_error="stop").wait()
    assert_set_aside(three_hosts, job, ["h2"], "planned error")


def test_one_sound_node_is_enough(stream, three_hosts):
    rules = [f"work,host={host},log={host},error" for host in ("h1", "h2")]
    job = stream.spawn(*rules, "work,await=h1,await=h2,sleep=2000", count=300)
    assert_set_aside(three_hosts, job.wait(), ["h1", "h2"], "planned error")


def test_a_node_that_lacks_the_program_is_set_aside(stream, bed, three_hosts, tree):
    for host in ("h1", "h2"):
        bed.run(host, ["cp", stream.program, "/run/stream"])
    stream.program = "/run/stream"
    job = stream.spawn("work,sleep=2000", count=600, env={"LD_LIBRARY_PATH": str(tree.lib)})
    assert_set_aside(three_hosts, job.wait(), ["h3"], "No such file")


# ---- A program that is rebuilt ----


@pytest.fixture
def rebuild(sandbox, stream, tree):
    """Moves `stream` to a copy, and returns what replaces it as a linker would."""
    sandbox.env["LD_LIBRARY_PATH"] = str(tree.lib)
    stream.program = shutil.copy(stream.program, sandbox.work)

    def rebuild():
        os.unlink(stream.program)
        shutil.copy(tree.program("stream-rebuilt"), stream.program)

    return rebuild


def test_a_setup_that_fails_on_every_lane_is_told_once(stream, cluster):
    cluster(env=machine(cores=4))
    job = stream.spawn("setup,error", count=100).wait(1)
    assert job.json()["code"] == ESETUP
    assert "set aside" not in job.stderr


def test_a_rebuilt_program_never_joins_a_running_job(stream, cluster, rebuild):
    cluster(env=machine(cores=1))
    job = stream.spawn("work,index=5,attempts=1,log=in,await=go,segfault", count=10, retries=1)
    stream.wait_for_log("in")
    rebuild()
    stream.release("go")
    summary = job.wait(1).json()
    assert (summary["code"], summary["failed"]) == (ESETUP, 0)
    assert re.search("rebuilt|changed", summary["message"])


def test_running_lanes_finish_a_job_whose_program_is_rebuilt(stream, cluster, rebuild):
    up = cluster(env=machine(cores=2))
    blocker = stream.spawn("work,log=blocker,await=free")
    stream.wait_for_log("blocker")
    job = stream.spawn("work,log=in,await=go", count=1000)
    stream.wait_for_log("in")
    rebuild()
    stream.release("free")
    blocker.wait()
    wait_until(lambda: re.search("rebuilt|changed", job.stderr), "a warning about the new lane")
    stream.release("go")
    job.wait()
    assert up.status()["jobs"][-1]["state"] == "done"


def test_executors_are_reused_until_the_program_is_rebuilt(stream, cluster, rebuild):
    cluster(env=machine(cores=1))
    stream.run("work,log=ran")
    stream.run("work,log=ran")
    rebuild()
    stream.run("work,log=ran")
    first, second, third = (entry.pid for entry in stream.logged("ran"))
    assert first == second != third
