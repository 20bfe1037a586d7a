"""Programs in odd surroundings: closed or scarce descriptors, slow readers, rebuilt parts."""

import os
import socket
import subprocess
from contextlib import ExitStack

import pytest

from support.cluster import Cluster, machine
from support.stream import ESETUP
from support.waiting import wait_until


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_descriptors(sandbox, stream, cluster, closed):
    cluster()
    words = stream.words("work,print=hello", count=100)
    sandbox.run("sh", "-c", f'exec "$@" {closed}', "sh", *words)


def test_a_deleted_working_directory_is_bad_usage(sandbox, tree):
    script = 'mkdir gone && cd gone && rmdir ../gone && exec "$0"'
    assert "working directory" in sandbox.run("sh", "-c", script, tree.sum, status=2).stderr


def test_a_crowd_of_clients_leaves_the_broker_descriptors_for_its_job(sandbox, stream):
    up = Cluster(sandbox, None, None)
    sandbox.run("sh", "-c", "ulimit -n 256 && exec inspan up --ranks 2")
    try:
        job = stream.spawn("build,index=1,log=in,await=go", count=40, size=600_000)
        stream.wait_for_log("in")
        name = next(word for word in (up.dir / "address").read_text().split() if "inspan-" in word)
        with ExitStack() as crowd:
            for _ in range(300):
                crowd.enter_context(socket.socket(socket.AF_UNIX)).connect("\0" + name)
            assert "ulimit -n" in stream.run(count=1, status=2)["message"]
            stream.release("go")
            job.wait()
        wait_until(
            lambda: "workers" in up.inspan("status", "--json", status=None).stdout,
            "room for a client",
        )
        assert [worker["state"] for worker in up.status()["workers"]] == ["up"]
    finally:
        up.inspan("down")


def test_waiting_for_a_slow_reader_does_not_count_towards_a_timeout(sandbox, stream, cluster):
    cluster(env=machine(cores=1))
    words = stream.words("work,print=" + "x" * 100_000, count=200, timeout_ms=1500)
    # The pause is the fault itself: it must outlast the timeout.
    script = 'set -o pipefail; "$@" 2>&1 >summary | { sleep 3; wc -c; }'
    assert int(sandbox.run("bash", "-c", script, "bash", *words).stdout) > 200 * 100_000


CRASH_ONCE = "work,index=5,attempts=1,log=in,await=go,segfault"


def crash_once_and_change(stream, change, **options):
    """Has a job's only lane start again after `change`."""
    job = stream.spawn(CRASH_ONCE, count=10, retries=1, **options)
    stream.wait_for_log("in")
    change()
    stream.release("go")
    return job.wait(1).json()


def test_a_changed_wrapper_never_joins_a_running_job(sandbox, stream, cluster):
    cluster(env=machine(cores=1))
    wrapper = sandbox.work / "wrapper"
    wrapper.write_text(f"#!/bin/sh\nexec {stream.program} --in={CRASH_ONCE}\n")
    wrapper.chmod(0o755)
    changed = wrapper.read_text() + "# changed\n"
    summary = crash_once_and_change(stream, lambda: wrapper.write_text(changed), program=wrapper)
    assert summary["code"] == ESETUP
    assert "rebuilt" in summary["message"]


@pytest.mark.unsanitized
def test_a_rebuilt_library_never_joins_a_running_job(sandbox, stream, cluster):
    library = sandbox.work / "libown.so"

    def build(version):
        words = ["cc", "-shared", "-Wl,--build-id", "-o", "new.so", "-x", "c", "-"]
        subprocess.run(
            words, input=f"int version = {version};", text=True, check=True, cwd=sandbox.work
        )
        os.replace(sandbox.work / "new.so", library)

    cluster(env=machine(cores=1))
    build(1)
    summary = crash_once_and_change(stream, lambda: build(2), env={"LD_PRELOAD": str(library)})
    assert summary["code"] == ESETUP
    assert "rebuilt" in summary["message"]
