"""Kept jobs of commands: submit, wait, output, cancel, retry, forget, status JOB and --name."""

import csv
import io
import os
import re
import signal
import subprocess

import pytest

from support import procfs
from support.cluster import Cluster, machine
from support.commands import await_file, lines_of, records
from support.waiting import wait_until

MIB = 1 << 20
FAILS_ON_3 = "echo out $1; [ $1 != 3 -o -e mended ] || { echo bad $1 >&2; exit 4; }"


@pytest.fixture
def inspan(sandbox):
    """Clusters are started as needed, unless the test has one."""
    sandbox.env |= machine(cores=4)
    return lambda *words, **how: sandbox.run("inspan", *words, **how)


class Program:
    """./work, which notes its first argument in a file that is no argument."""

    def __init__(self, folder):
        self.path = folder / "work"
        self._log = folder / "ran"
        self.write(FAILS_ON_3)

    def write(self, script):
        self.path.write_text(f'#!/bin/sh\necho "$1" >> ran\n{script}\n')
        self.path.chmod(0o755)

    def ran(self):
        """Since the last call."""
        self._log.touch()
        values = sorted(self._log.read_text().splitlines())
        self._log.unlink()
        return values


@pytest.fixture
def program(sandbox):
    return Program(sandbox.work)


def table(process):
    return list(csv.DictReader(io.StringIO(process.stdout_bytes.decode(), newline="")))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


# Submitting and reading


def test_a_stopped_cluster_is_read_and_never_started(sandbox, inspan, program):
    job = inspan("submit", "--array", "1-4", "--", "./work").stdout.strip()
    assert "package 2 (3)" in inspan("wait", job, status=1).stderr
    sandbox.wait_until_empty()
    log = Cluster(sandbox).log()

    output = inspan("output", job[:6], status=1)
    assert output.stdout == lines_of(f"out {n}" for n in range(1, 5))
    assert output.stderr.startswith("bad 3\n")
    assert output.stderr.endswith(f"inspan retry {job[:8]}\n")
    assert inspan("output", "last", "--only", "1,3").stdout == "out 2\nout 4\n"
    assert inspan("output", "last", "--failed", status=1).stdout == "out 3\n"
    assert inspan("wait", "last", "--json", status=1).json()["state"] == "failed"
    assert "it exited with status 4; it said: bad 3" in inspan("status", job).stdout
    [failure] = inspan("status", job, "--json").json()["failures"]
    assert (failure["inputs"], failure["exit_status"]) == ({"line": "3"}, 4)
    assert "no kept job" in inspan("output", "other", status=2).stderr

    status = inspan("status", status=69)
    assert "no cluster is up" in status.stderr
    assert job[:8] in status.stdout
    assert [kept["id"] for kept in inspan("status", "--json", status=69).json()["jobs"]] == [job]
    assert Cluster(sandbox).log() == log
    assert not sandbox.processes()


def test_looking_without_a_cluster_makes_nothing(sandbox, inspan):
    for command in ("status", "wait", "output", "cancel", "retry", "forget"):
        assert "no cluster is up" in inspan(command, "last", status=69).stderr
    assert "which job" in inspan("wait", status=2).stderr
    assert not sandbox.root.exists()


def test_readers_of_a_stopped_cluster_take_turns(sandbox, inspan):
    inspan("submit", "--array", "1-3", "--", "echo")
    sandbox.wait_until_empty()
    readers = [sandbox.spawn("inspan", "output", "last") for _ in range(4)]
    assert {reader.wait().stdout for reader in readers} == {"1\n2\n3\n"}


def test_a_job_is_found_where_it_runs(sandbox, cluster, inspan):
    """From a login node, which has neither the job's cluster directory nor a cluster."""
    up = cluster(dir=sandbox.root / "batch")
    job = up.inspan("submit", "--name", "n", "--shell", "--", f"{await_file('go')}; echo ran")
    assert inspan("status", "n", "--json").json()["state"] in ("waiting", "running")
    inspan("status", job.stdout[:8], status=69)
    inspan("status", job.stdout[:8], env={"INSPAN_DIR": None})
    assert "has not finished" in inspan("output", "n", status=75).stderr
    (sandbox.work / "go").touch()
    inspan("wait", "n")
    up.down()
    assert inspan("output", sandbox.work / "n.inspan", cwd=sandbox.home).stdout == "ran\n"


def test_submit_in_an_allocation_without_a_cluster_names_the_remedy(sandbox, inspan):
    refused = inspan("submit", "--", "true", env={"SLURM_JOB_ID": "7"}, status=69)
    assert "run --name" in refused.stderr
    assert not sandbox.dir.exists()
    inspan("up", "--until-idle")
    inspan("submit", "--", "true", env={"SLURM_JOB_ID": "7"}, status=69)
    inspan("down")


def test_a_submission_that_fails_leaves_no_job(cluster, inspan):
    up = cluster()
    inspan("submit", "--", "echo", "{}", input=b"a\nb\0\n", status=2)
    inspan("submit", "--cpus", 4096, "--", "true", status=2)
    assert up.status()["jobs"] == []


def test_follow_shows_output_as_it_is_written(sandbox, inspan):
    script = f"echo {{}} try $INSPAN_ATTEMPT; {await_file('go')}; [ {{}}$INSPAN_ATTEMPT != 10 ]"
    inspan("submit", "--retries", 1, "--array", "1-2", "--shell", "--", script)
    follower = sandbox.spawn("inspan", "output", "last", "--follow")
    follower.wait_for_output("1 try 0")
    (sandbox.work / "go").touch()
    assert follower.wait().stdout == "1 try 0\n1 try 1\n2 try 0\n"
    assert "package 0 was started again" in follower.stderr
    assert inspan("output", "last").stdout == "1 try 1\n2 try 0\n"


def test_csv_cells_stay_text(inspan):
    cells = {
        b"=1+1": "'=1+1",
        b" @SUM(A1)": "' @SUM(A1)",
        b"-2+3": "'-2+3",
        b"+" + b"1" * 1000 + b"+A1": "'+" + "1" * 1000 + "+A1",
        b"-1.5e-3": "-1.5e-3",
        b"007": "007",
        b'a,"b"\nc': 'a,"b"\nc',
        b"\xff\x1b\xc3\xa9": r"\xff\x1bé",
    }
    given = b"".join(value + b"\0" for value in cells)
    words = ["--name", "n", "-0", "--lines", "-", "--sweep", "status=s", "--"]
    inspan("run", *words, "printf", "%s\n", "{}", input=given)
    rows = table(inspan("output", "n", "--table", "csv"))
    assert [row["line"] for row in rows] == [row["output"] for row in rows] == [*cells.values()]
    assert {(row["status"], row["inspan_status"]) for row in rows} == {("s", "done")}


@pytest.mark.unsanitized
def test_large_output_takes_no_memory_and_forget_gives_its_space_back(sandbox, cluster, inspan):
    cluster()
    size = 100 * MIB
    inspan("submit", "--array", "1-1", "--shell", "--", f"yes {{}} | head -c {size}")
    inspan("wait", "last")
    reader = sandbox.spawn("inspan", "output", "last", stdout=subprocess.PIPE)
    for left in range(size, 0, -MIB):
        if left == 10 * MIB:
            assert 0 < procfs.peak_memory(reader.pid) < 32 * MIB
        assert reader.popen.stdout.read(MIB) == b"1\n" * (MIB // 2)
    assert reader.popen.stdout.read() == b""
    reader.wait()
    assert size_of(sandbox.dir) > size
    inspan("forget", "last")
    wait_until(lambda: size_of(sandbox.dir) < size / 10, "the store to shrink")
    inspan("output", "last", status=2)


def test_a_kept_job_makes_no_file_for_each_package(sandbox, inspan):
    assert inspan("run", "--name", "n", "--array", "1-500", "--", "echo").stdout.count("\n") == 500
    sandbox.wait_until_empty()
    assert len([*sandbox.work.rglob("*"), *sandbox.root.rglob("*"), *sandbox.tmp.rglob("*")]) < 6
    assert inspan("status", "last", "--json").json()["name"] == "n"
    inspan("forget", "n")
    assert not list(sandbox.work.iterdir())


# Stopping and resuming


def test_cancel_keeps_results_and_retry_runs_the_rest(sandbox, cluster, inspan, program):
    up = cluster()
    program.write("[ $1 = 1 -o -e mended ] || exec sleep 600; echo $1")
    inspan("submit", "--array", "1-3", "--", "./work")
    up.wait_for_job(lambda job: job["done"] == 1, "the first package")
    assert "running" in inspan("forget", "last", status=2).stderr
    inspan("cancel", "last")
    assert not sandbox.processes("sleep")
    assert "cancelled" in inspan("wait", "last", status=1).stderr
    rows = table(inspan("output", "last", "--table", "csv", status=1))
    assert [row["status"] for row in rows] == ["done", "unfinished", "unfinished"]
    program.ran()
    (sandbox.work / "mended").touch()
    inspan("retry", "last", "--wait")
    assert program.ran() == ["2", "3"]
    assert inspan("output", "last").stdout == "1\n2\n3\n"


def test_ctrl_c_stops_a_named_job_and_the_same_command_resumes_it(sandbox, inspan, program):
    program.write("[ $1 = 1 -o -e mended ] || exec sleep 600; echo $1")
    words = ["run", "--name", "n", "--array", "1-3", "--", "./work"]
    job = sandbox.spawn("inspan", *words)
    job.wait_for_output("1\n")
    job.signal(signal.SIGINT)
    assert "the same command resumes it" in job.wait(130).stderr
    sandbox.wait_until_empty()
    program.ran()
    (sandbox.work / "mended").touch()
    assert inspan(*words).stdout == "1\n2\n3\n"
    assert program.ran() == ["2", "3"]
    assert inspan(*words).stdout == "1\n2\n3\n"
    assert program.ran() == []


def test_a_named_job_outlives_a_hangup(sandbox, inspan):
    script = f"touch started; {await_file('go')}; echo ran"
    job = sandbox.spawn("inspan", "run", "--name", "n", "--shell", "--", script)
    wait_until((sandbox.work / "started").exists, "the command")
    job.signal(signal.SIGHUP)
    job.wait(129)
    (sandbox.work / "go").touch()
    assert inspan("output", "n", "--follow").stdout == "ran\n"


def test_wait_outlasts_a_broker_but_not_a_cluster(sandbox, cluster, inspan):
    up = cluster()
    inspan("submit", "--array", "1-2", "--shell", "--", f"touch started; {await_file('go{}')}")
    waiter = sandbox.spawn("inspan", "wait", "last")
    wait_until((sandbox.work / "started").exists, "the command")
    pid = up.status()["broker"]["pid"]
    os.kill(pid, signal.SIGKILL)
    (sandbox.work / "go1").touch()
    up.wait_for(lambda now: now["broker"]["pid"] != pid and now["jobs"], "the next broker")
    up.wait_for_job(lambda job: job["done"] == 1, "the first package")
    assert waiter.returncode is None
    up.down()
    assert "1 of 2 done" in waiter.wait(75).stderr
    (sandbox.work / "go2").touch()
    inspan("retry", "last", "--wait")


def test_retry_uses_a_mended_program_and_new_terms(cluster, inspan, program):
    cluster()
    words = ["run", "--name", "n", "--array", "1-4", "--", "./work"]
    assert inspan(*words, status=1).stderr.endswith("inspan retry n\n")
    program.ran()
    program.write("echo mended $1 on $OMP_NUM_THREADS $NEW")
    assert "`inspan retry n`" in inspan(*words, status=2).stderr
    inspan("retry", "n", "--cpus", 2, "--environment", env={"NEW": "terms"})
    inspan("wait", "n")
    assert inspan(*words).stdout == "out 1\nout 2\nmended 3 on 2 terms\nout 4\n"
    assert "nothing to run" in inspan("retry", "n").stderr
    assert program.ran() == ["3"]


def test_a_store_of_another_host_is_used_only_with_take_over(sandbox, inspan, program):
    words = ["--name", "n", "--array", "1-3", "--", "./work"]
    inspan("run", *words, status=1)
    sandbox.wait_until_empty()
    (sandbox.work / "n.inspan/store.claim.1").write_text("held far 1 1 - - - - - 0\n")
    refused = inspan("run", *words, status=2).stderr
    assert "far" in refused and "take-over" in refused
    program.ran()
    inspan("run", "--take-over", *words, status=1)
    assert program.ran() == ["3"]


# The same job, and --update


def test_a_changed_job_is_an_error_that_names_the_change(sandbox, cluster, inspan, program):
    cluster()
    same = "--sweep a=1,2 -- ./work {a}"
    first = inspan("run", "--name", "n", *same.split())
    program.ran()
    changes = {
        "--sweep a=1,2 -- ./work {a} -v": "'-v' is new",
        "--sweep a=1,5 -- ./work {a}": "package 1 has changed",
        "--sweep a=1,2,5 -- ./work {a}": "package 2 is new",
        "--sweep a=1 -- ./work {a}": "package 1 is missing",
        f"--sweep b=1 {same}": "columns=b,a",
        f"--seed 9 {same}": "--seed=9",
        f"--shell {same}": "has changed|--shell",
        f"--workdir w {same}": "--workdir=w",
    }
    for words, change in changes.items():
        refused = inspan("run", "--name", "n", *words.split(), status=2)
        assert re.search(change, refused.stderr), words
        assert first.stdout.startswith(refused.stdout)
    terms = ["--retries", 2, "--cpus", 2, "--limit", 1, "--time", "1s", "--warn", "USR1@1m"]
    assert inspan("run", "--name", "n", *terms, *same.split()).stdout == first.stdout
    program.write("echo other")
    assert "./work has changed" in inspan("run", "--name", "n", *same.split(), status=2).stderr
    assert program.ran() == []


def test_changed_files_are_noticed(sandbox, cluster, inspan, program):
    cluster()
    program.write("cat $1 settings")
    for name in ("a", "b", "settings"):
        (sandbox.work / name).write_text(name)

    def run(*options, **how):
        words = ["--name", "n", "--depends", "settings", "--sweep", "f=a,b", "--", "./work", "{f}"]
        return inspan("run", *options, *words, **how)

    assert run().stdout == "asettingsbsettings"
    program.ran()
    (sandbox.work / "b").write_text("BB")
    refused = run(status=2)
    assert refused.stdout == "" and "the file b has changed" in refused.stderr
    assert run("--ignore-files").stdout == "asettingsbsettings"
    assert run("--update", "--dry-run").stdout == "./work b\n"
    assert run("--update").stdout == "asettingsBBsettings"
    assert program.ran() == ["b"]
    (sandbox.work / "settings").write_text("!")
    assert "settings" in run(status=2).stderr
    assert run("--update").stdout == "a!BB!"


@pytest.mark.parametrize(
    ("rows", "added"), [(300, 20), pytest.param(50_000, 2_000, marks=pytest.mark.slow)]
)
def test_update_runs_just_the_rows_that_are_new_or_mended(sandbox, inspan, program, rows, added):
    program.write('echo "$1 gives $2"; [ "$2" != wrong ]')
    mended = range(5, rows, rows // 30)[:30]

    def run(values, *options, **how):
        (sandbox.work / "t.csv").write_text(
            "id,x\n" + lines_of(f"{k},{v}" for k, v in values.items())
        )
        words = ["--name", "n", "--table", "t.csv", *options, "--", "./work", "{id}", "{x}"]
        return inspan("run", *words, timeout_s=1200, **how)

    old = {f"{n:06}": "wrong" if n in mended[::2] else f"x{n}" for n in range(rows)}
    assert "15 of" in run(old, status=1).stderr
    assert len(program.ran()) == rows
    changed = {f"{n:06}": f"y{n}" for n in [*mended, *range(rows, rows + added)]}
    new = dict(sorted((old | changed).items(), key=lambda row: row[0][::-1]))
    assert run(new, "--update").stdout == lines_of(f"{k} gives {v}" for k, v in new.items())
    assert program.ran() == sorted(changed) and len(changed) == 30 + added
    paired = table(inspan("output", "n", "--table", "csv"))
    assert [(row["id"], row["x"], row["status"], row["output"]) for row in paired] == [
        (k, v, "done", f"{k} gives {v}") for k, v in new.items()
    ]


def test_update_minds_equal_rows_indices_and_large_output(cluster, inspan, program):
    cluster()
    program.write("yes $1 | head -n 200000")

    def update(name, lines, *arguments):
        words = ["--name", name, "--update", "--", "./work", "{}", *arguments]
        done = inspan("run", *words, input=lines_of(lines))
        assert done.stdout == "".join(f"{line}\n" * 200_000 for line in lines)
        return "".join(program.ran())

    assert update("plain", "aab") == "aab"
    assert update("plain", "baaa") == "a"
    assert update("plain", "b") == ""
    assert update("seeded", "abc", "{seed}") == "abc"
    assert update("seeded", "acb", "{seed}") == "bc"


# Order among jobs


def test_update_without_inputs_drops_nothing(inspan):
    inspan("run", "--name", "n", "--", "echo", "{}", input="a\n")
    done = inspan("run", "--name", "n", "--update", "--", "echo", "{}", input="", status=2)
    assert "no inputs" in done.stderr
    assert inspan("output", "n").stdout == "a\n"
    assert "there are 1" in inspan("output", "n", "--only", 1, status=2).stderr


def test_an_output_file_that_is_gone_is_mentioned_and_update_writes_it(sandbox, inspan, program):
    words = ["--name", "n", "--array", "1-2", "--output", "{}.out", "--", "./work"]
    inspan("run", *words)
    program.ran()
    (sandbox.work / "1.out").unlink()
    assert "1 finished package is gone" in inspan("run", *words).stderr
    inspan("run", "--update", *words)
    assert program.ran() == ["1"]
    assert (sandbox.work / "1.out").read_text() == "out 1\n"


def test_wait_counts_causes_and_retry_admits_that_a_job_stays_held(cluster, inspan):
    cluster()
    inspan("submit", "--name", "a", "--array", "1-13", "--shell", "--", "exit $((1 + {} / 13))")
    told = inspan("wait", "a", status=1).stderr
    assert "and 1 more: it exited with status 2" in told
    inspan("submit", "--name", "b", "--after", "a", "--", "true")
    inspan("wait", "b", status=1)
    for _ in range(20):  # the broker's verdict must not race its answer
        assert "is held" in inspan("retry", "b", status=1).stderr


def test_a_failed_parent_holds_its_children_until_it_is_retried(sandbox, inspan, program):
    program.write(f"{await_file('go')}; {FAILS_ON_3}")
    inspan("submit", "--name", "parent", "--array", "2-3", "--", "./work")
    child = inspan("submit", "--after", "last", "--", "echo", "child").stdout.strip()
    assert "waiting   for job 'parent'" in inspan("status", child).stdout
    attached = sandbox.spawn("inspan", "run", "--after", "parent", "--", "echo", "attached")
    attached.wait_for_output("waiting for job parent")
    (sandbox.work / "go").touch()
    assert attached.wait(1).stdout == "" and "failed" in attached.stderr
    assert "after job 'parent', which failed" in inspan("wait", child, status=1).stderr
    assert "which failed" in inspan("status", child).stdout
    sandbox.wait_until_empty()

    (sandbox.work / "mended").touch()
    inspan("retry", "parent")
    assert inspan("run", "--after", "parent", "--", "echo", "attached").stdout == "attached\n"
    inspan("wait", "parent", child)
    assert inspan("output", child).stdout == "child\n"
    assert "no kept job" in inspan("submit", "--after", "nobody", "--", "true", status=2).stderr


def test_after_each_skips_only_the_successor_of_a_failure(sandbox, cluster, inspan, program):
    up = cluster()
    program.write(f"[ $1 != 4 ] || {await_file('second2')}; {FAILS_ON_3}")
    inspan("submit", "--name", "first", "--sweep", "n=2,3,4", "--", "./work", "{n}")
    words = [
        "--after-each",
        "first",
        "--ignore-files",
        "--shell",
        "--",
        "touch second{n}; echo {n}",
    ]
    inspan("submit", "--name", "second", *words)
    inspan("wait", "second", status=1)
    done = records(inspan("output", "second", "--json", status=1))
    assert [(record["output"], record.get("cause")) for record in done] == [
        ("2\n", None),
        ("", "parent"),
        ("4\n", None),
    ]
    assert inspan("run", *words, status=1).stdout == "2\n4\n"
    assert {job["name"] for job in up.status()["jobs"]} == {"first", "second"}
    assert inspan("run", "--dry-run", *words[:2], "--", "echo", "{n}").stdout.split()[1::2] == [
        *"234"
    ]
    (sandbox.work / "mended").touch()
    inspan("retry", "first")
    assert inspan("run", "--name", "second", *words).stdout == "2\n3\n4\n"


def test_after_each_keeps_up_with_a_parent_that_is_still_being_sent(sandbox, cluster):
    cluster()
    words = ["inspan", "run", "--name", "first", "--", "echo", "{}"]
    parent = sandbox.spawn(*words, stdin=subprocess.PIPE, bufsize=0)
    parent.popen.stdin.write(b"a\n")
    parent.wait_for_output("a")
    child = sandbox.spawn(
        "inspan", "run", "--name", "n", "--after-each", "first", "--", "echo", "{}!"
    )
    child.wait_for_output("a!")
    parent.popen.communicate(b"b\n")
    assert child.wait().stdout == "a!\nb!\n"


def test_jobs_share_a_resource(sandbox, cluster, inspan):
    cluster(options=["--resource", "licence=1"])
    script = f"mkdir lock && {await_file('go')} && rmdir lock"
    words = ["submit", "--uses", "licence", "--shell", "--", script]
    first = inspan(*words).stdout.strip()
    wait_until((sandbox.work / "lock").exists, "the first job")
    second = inspan(*words).stdout.strip()
    assert "waiting   for a resource" in inspan("status", second).stdout
    (sandbox.work / "go").touch()
    inspan("wait", first, second)
    assert "dongle" in inspan("run", "--uses", "dongle", "--", "true", status=2).stderr
