"""Kept jobs where windows are full, jobs depend on each other, or a rerun meets a live job."""

import os
import signal

import pytest

from support.cluster import machine
from support.named import Named
from support.waiting import wait_until

MENDABLE = '[ "$1" != b -o -e mended ] && echo "ran $1"'
WAITS = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def inspan(sandbox, cluster):
    up = cluster(env=machine(cores=2))

    def run(*words, **how):
        return sandbox.run("inspan", *words, **how)

    run.job = lambda name: run("status", name, "--json", status=None).json()
    run.up = up
    return run


def lines(sandbox, text):
    (sandbox.work / "lines").write_text("\n".join(text) + "\n")
    return "--lines", "lines"


def script(text):
    return "--", "sh", "-c", text, "sh", "{}"


def test_a_client_comes_back_to_a_window_full_of_later_results(sandbox, cluster):
    up = cluster(env=machine(cores=2))
    named = Named(sandbox)
    rules = "work,index=1,await=go", "process,index=0,log=first"
    job = named.spawn(*rules, count=600, result_size=65536)
    named.wait_for_log("first")
    wait_until(lambda: up.status()["jobs"][0]["done"] == 599, "the other results")
    broker = up.status()["broker"]["pid"]
    os.kill(broker, signal.SIGKILL)
    wait_until(
        lambda: '"running"' in up.inspan("status", "--json", status=None).stdout, "a restart"
    )
    named.release("go")
    job.wait()


def test_output_passes_a_gap_with_much_behind_it(inspan):
    body = f'[ "$1" != 2 ] || {WAITS}; head -c 60000 /dev/zero'
    inspan("submit", "--name", "j", "--array", "1-400", *script(body))
    wait_until(lambda: inspan.job("j")["done"] == 399, "the other results")
    inspan("cancel", "j")
    assert len(inspan("output", "j", status=None).stdout_bytes) == 399 * 60000


def test_jobs_that_come_after_each_other_are_held(inspan):
    inspan("submit", "--name", "a", "--", "false")
    inspan("submit", "--name", "b", "--after", "a", "--", "true")
    inspan("wait", "a", status=1)
    inspan("submit", "--name", "a", "--after", "b", "--", "false")
    wait_until(lambda: [inspan.job(name)["state"] for name in "ab"] == ["held"] * 2, "two holds")


def test_an_updated_parent_holds_its_child(sandbox, inspan):
    parent = "--name", "p", *lines(sandbox, "ab"), *script(f"{WAITS}; {MENDABLE}")
    inspan("submit", *parent)
    inspan("submit", "--name", "c", "--after-each", "p", "--", "echo")
    wait_until(lambda: "'p'" in inspan.job("c")["waiting_for"], "the child to wait")
    inspan("cancel", "p")
    lines(sandbox, "anb")
    (sandbox.work / "go").touch()
    inspan("run", "--update", *parent, status=1)
    wait_until(lambda: "other ones" in inspan.job("c")["waiting_for"], "the child to be held")
    assert inspan.job("c")["done"] == 0


def test_a_refused_rerun_changes_and_prints_nothing(sandbox, inspan):
    words = "run", "--name", "j", *lines(sandbox, "abc"), *script(MENDABLE)
    inspan(*words, status=1)
    before = inspan.job("j")
    lines(sandbox, "abx")
    assert inspan(*words, status=2).stdout == ""
    assert inspan.job("j") == before


def test_a_rerun_takes_up_the_failures_of_a_job_that_is_running(sandbox, inspan):
    words = "--name", "j", *lines(sandbox, "abc"), *script(f'[ "$1" != c ] || {WAITS}; {MENDABLE}')
    inspan("submit", *words)
    wait_until(lambda: inspan.job("j")["failed"] == 1, "the failure")
    (sandbox.work / "mended").touch()
    rerun = sandbox.spawn("inspan", "run", *words)
    rerun.wait_for_output("ran b")
    (sandbox.work / "go").touch()
    assert rerun.wait().stdout == "ran a\nran b\nran c\n"
