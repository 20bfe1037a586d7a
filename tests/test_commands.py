"""`inspan run` as an attached job: inputs, output, failures, signals and help."""

import os
import re
import signal
import subprocess

import pytest

from support import procfs
from support.cluster import machine
from support.commands import AWKWARD, Terminal, await_file, lines_of, records
from support.waiting import wait_until

MIB = 1 << 20


@pytest.fixture
def run(sandbox):
    """On a cluster that is started for it, unless the test has one."""
    sandbox.env |= machine(cores=4)
    return lambda *words, **how: sandbox.run("inspan", "run", *words, **how)


@pytest.fixture
def spawn(sandbox, run):
    return lambda *words, **how: sandbox.spawn("inspan", "run", *words, **how)


# Inputs


def test_a_cluster_is_started_and_leaves_nothing(sandbox, run):
    done = run("--array", "1-3,7", "--", "echo", "n")
    assert (done.stdout, done.stderr) == ("n 1\nn 2\nn 3\nn 7\n", "")
    sandbox.wait_until_empty()
    assert not sandbox.dir.exists()
    assert not list(sandbox.work.iterdir())


def test_each_source_and_placeholder(sandbox, cluster, run):
    cluster()
    (sandbox.work / "list").write_text("echo a | tr a b\n# no\necho {#}\n")
    cases = [
        (["--", "echo", "{}", "{.}", "{/}", "{//}", "{/.}"], "d/f.x\n", "d/f.x d/f f.x d f\n"),
        (["--lines", "-", "-n", 2, "--", "echo"], "a\nb\nc\n", "a b\nc\n"),
        (["-0", "--", "printf", "[%s]"], "a\nb\0c\0", "[a\nb][c]"),
        (["--lines", "-", "--", "echo"], "", ""),
        (["--commands", "list"], None, "b\n2\n"),
        (
            ["--sweep", "a=x,y", "--sweep", "b=0:1:1", "--", "printf", "{a}{b},"],
            None,
            "x0,x1,y0,y1,",
        ),
        (["--table", "-", "--", "echo", "{a b}", "{index}"], "a b,c\n007,1\n", "007 0\n"),
        (["--array", "5-6", "--shell", "--", "echo $INSPAN_INDEX {}"], None, "0 5\n1 6\n"),
    ]
    for words, given, expected in cases:
        assert run(*words, input=given).stdout == expected, words


def test_seeds_are_distinct_and_the_same_on_a_rerun(run):
    def seeds(seed):
        return run("--dry-run", "--seed", seed, "--array", "1-50", "--", "echo", "{seed}").stdout

    assert len(set(seeds(1).splitlines())) == 50
    assert seeds(1) != seeds(2)
    ran = run("--seed", 1, "--array", "1-50", "--", "echo", "echo", "{seed}")
    assert ran.stdout == seeds(1)


@pytest.mark.parametrize(
    "command", [["--", "printf", "%s|", "{}"], ["--shell", "--", "printf '%s|' \"{}\""]]
)
def test_awkward_values_arrive_unchanged_and_stay_text(sandbox, run, command):
    given = b"".join(value + b"\0" for value in AWKWARD)
    done = run("-0", "--json", *command, input=given)
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", done.stdout_bytes.decode())
    for record, value in zip(records(done), AWKWARD, strict=True):
        assert os.fsencode(record["inputs"]["line"]) == value
        assert os.fsencode(record["output"]) == value + b"|"
    assert not list(sandbox.work.iterdir())


def test_a_dry_run_prints_commands_that_do_the_same(sandbox, run):
    given = b"".join(value + b"\0" for value in AWKWARD)
    printed = run("--dry-run", "-0", "--", "printf", "%s|", "{}", input=given)
    assert not sandbox.dir.exists()
    assert sandbox.run("sh", input=printed.stdout_bytes).stdout_bytes == b"|".join([*AWKWARD, b""])
    plan = run("--dry-run", "--json", "--sweep", "a=1", "--", "echo", "{a}")
    assert records(plan) == [{"index": 0, "inputs": {"a": "1"}, "command": "echo 1"}]


@pytest.mark.parametrize(
    "saved",
    [
        b"id,note\r\n007,x y\r\n8,z\r\n",
        b"\xef\xbb\xbfid,note\n007,x y\n8,z",
        b'"id";"note"\n"007";"x y"\n\n;\n8;z\n',
        b"Runs of May\n\nid\tnote\n007\tx y\n8\tz\n",
    ],
)
def test_tables_as_people_save_them(sandbox, run, saved):
    (sandbox.work / "t.csv").write_bytes(saved)
    done = run("--table", "t.csv", "--", "echo", "{id}/{note}")
    assert done.stdout == "007/x y\n8/z\n"
    assert ("line" in done.stderr) == saved.startswith(b"Runs")


def test_bad_usage_is_refused_before_a_cluster_starts(sandbox, run):
    (sandbox.work / "t.csv").write_text("a,b\n1,2\n1,2,3\n")
    cases = {
        "echo hi": "goes after --",
        "--array 1-3": "no command",
        "--timeout 10 -- true": "unit",
        "--mem 10 -- true": "unit",
        "--gpus 1.5 -- true": "fraction",
        "--cpus 0 -- true": "--cpus",
        "--needs disks=1 -- true": "disks",
        "--within rack -- true": "numa",
        "--on-error halt -- true": "continue, stop or ignore",
        "--warn KILL@1m -- true": "USR1@5m",
        "--update -- true": "--name",
        "--name a/b -- true": "folder",
        "--only 5-3 --array 1-9 -- true": "--only",
        "--sweep a=1 -- echo {b}": "{b}",
        "--table t.csv -- echo {a}": "line 3",
        "--lines missing -- echo": "missing",
        "--array 1-2 --after-each x -- echo": "--after-each",
        "--array 1-2 --array 5 -- echo": "only once",
        "--lines t.csv --lines t.csv -- echo": "only once",
        "-- echo ::: a b": "--sweep",
        "--array 7-9 --only 8 -- echo": "counted from 0",
        "--lines t.csv --shell -- echo $(({}))": "arithmetic",
    }
    for words, cause in cases.items():
        assert cause in run(*words.split(), status=2).stderr, words
    assert not sandbox.dir.exists()


def test_a_pipe_that_is_left_unread_is_mentioned(sandbox):
    done = sandbox.run("sh", "-c", "echo a | inspan run -- echo once")
    assert done.stdout == "once\n"
    assert "not read" in done.stderr


def test_a_sweep_combines_with_a_file_on_standard_input(sandbox):
    (sandbox.work / "list").write_text("a\n")
    done = sandbox.run("sh", "-c", "inspan run --dry-run --sweep x=1,2 -- echo {x} {} < list")
    assert done.stdout == "echo 1 a\necho 2 a\n"


def test_only_past_the_end_of_a_stream_is_an_error(sandbox):
    done = sandbox.run("sh", "-c", "seq 2 | inspan run --only 1,5 -- echo {}", status=2)
    assert done.stdout == "2\n"
    assert "package 5, but there are 2" in done.stderr


def test_numbers_of_an_array_may_stand_in_arithmetic(run):
    done = run("--array", "0,21,010", "--shell", "--", "echo $(( {} * 2 ))", status=1)
    assert done.stdout == "0\n42\n"
    assert "010 for octal" in done.stderr


def test_a_value_that_the_commands_own_shell_would_run_is_mentioned(run):
    def warnings(given, *command):
        return run("--dry-run", "--", *command, input=given).stderr.count("for code")

    assert warnings("a\n$(b)\n;c\n", "env", "/bin/bash", "-ec", "echo {}") == 1
    assert warnings("a\n", "sh", "-c", "echo {}") == 0
    assert warnings("$(b)\n", "sh", "-c", "{}") == 0
    assert warnings("$(b)\n", "sh", "-c", 'echo "$1"', "sh", "{}") == 0


def test_two_packages_never_share_an_output_file(sandbox, run):
    done = run("--output", "{/}.out", "--", "echo", "{}", input="a/x\na/x\nb/x\n", status=2)
    assert "packages 0 and 2 would both write x.out" in done.stderr
    assert (sandbox.work / "x.out").read_text() == "a/x\n"


def test_work_starts_before_the_input_ends(spawn):
    job = spawn("--", "echo", "got", "{}", stdin=subprocess.PIPE, bufsize=0)
    job.popen.stdin.write(b"first\n")
    job.wait_for_output("got first")
    job.popen.communicate(b"second\nbad\0\n")
    assert job.wait(2).stdout == "got first\ngot second\n"
    assert "NUL" in job.stderr


@pytest.mark.unsanitized
def test_a_billion_inputs_cost_no_memory(sandbox, spawn):
    job = spawn("--array", "1-1000000000", "--", "echo")
    job.wait_for_output("\n1000\n")
    assert sandbox.peak_memory() < 64 * MIB
    job.signal(signal.SIGINT)
    job.wait(130)
    assert job.stdout == lines_of(range(1, job.stdout.count("\n") + 1))


# Output


def test_outputs_are_whole_and_in_order(run):
    script = f"echo {{}}a; [ {{}} = 2 ] || {await_file('go')}; echo {{}}b; touch go"
    assert run("--array", "1-2", "--shell", "--", script).stdout == "1a\n1b\n2a\n2b\n"


def test_unordered_prints_packages_as_they_finish(sandbox, spawn):
    script = f"echo {{}}a; [ {{}} = 2 ] || {await_file('go')}; echo {{}}b"
    job = spawn("--unordered", "--array", "1-2", "--shell", "--", script)
    job.wait_for_output("2b")
    (sandbox.work / "go").touch()
    assert job.wait().stdout == "2a\n2b\n1a\n1b\n"


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("count", "size"),
    [(400, 60_000), (4, 50 * MIB), pytest.param(4, 1 << 30, marks=pytest.mark.slow)],
)
def test_output_behind_a_slow_package_waits_on_disk(sandbox, spawn, count, size):
    """The first package ends only when the last has."""
    script = f"""[ {{}} != 1 ] || {await_file("go")}
        yes {{}}xxxxxxxxx | tr x '\\0' | head -c {size}; [ {{}} != {count} ] || touch go"""
    job = spawn("--array", f"1-{count}", "--shell", "--", script, stdout=subprocess.PIPE)
    for number in range(1, count + 1):
        line = b"%d\0\0\0\0\0\0\0\0\0\n" % number
        block = line * (MIB // len(line))
        if number == 1:
            job.popen.stdout.peek()
            assert 0 < procfs.peak_memory(job.pid) < 48 * MIB
            assert not list(sandbox.tmp.glob("inspan-output*"))
        for left in range(size, 0, -len(block)):
            assert job.popen.stdout.read(min(left, len(block))) == block[:left]
    assert job.popen.stdout.read() == b""
    job.wait()


def test_json_of_binary_output_that_spans_chunks(sandbox, run):
    data = "é€😀".encode() * 100_000 + bytes(range(256)) + b"\xf0\x9f"
    (sandbox.work / "data").write_bytes(data)
    [record] = records(run("--json", "--shell", "--", "cat data; echo note >&2"))
    assert record["output"] == data.decode(errors="surrogateescape")
    assert (record["stderr"], record["status"], record["exit_status"]) == ("note\n", "done", 0)
    assert record["host"] and record["wall_s"] > 0 and record["peak_memory"] > 0


FIRST_ATTEMPT_FAILS = f"echo try $INSPAN_ATTEMPT; {await_file('go')}; [ $INSPAN_ATTEMPT = 1 ]"


def test_a_file_gets_only_the_accepted_attempt(run):
    script = "yes $INSPAN_ATTEMPT | head -n 200000; [ $INSPAN_ATTEMPT = 1 ]"
    done = run("--retries", 1, "--shell", "--", script)
    assert (done.stdout, done.stderr) == ("1\n" * 200_000, "")


@pytest.mark.parametrize("name", [[], ["--name", "kept"]])
def test_a_terminal_shows_output_as_it_is_written(sandbox, spawn, name):
    with Terminal() as terminal:
        job = spawn(*name, "--retries", 1, "--shell", "--", FIRST_ATTEMPT_FAILS, **terminal.streams)
        terminal.wait_for("try 0")
        terminal.wait_for("0/1")
        (sandbox.work / "go").touch()
        job.wait()
        assert re.fullmatch(
            r"try 0\ninspan: .* started again.*\ntry 1\n.*1/1.*\n", terminal.screen()
        )


def test_the_bar_erases_no_output_and_inputs_cannot_control_the_terminal(sandbox, spawn):
    with Terminal() as terminal:
        script = f"{await_file('go')}; printf unended; : {{}}; false"
        job = spawn("--shell", "--", script, input=b"\x1b[2J\xff\n", **terminal.streams)
        terminal.wait_for("0/1")
        (sandbox.work / "go").touch()
        job.wait(1)
        assert terminal.screen().startswith("unended\n")
        assert r"\x1b[2J\xff" in terminal.screen()


class Console(Terminal):
    def type(self, text):
        os.write(self._master, text.encode())


def test_no_bar_erases_lines_that_are_being_typed(spawn):
    with Console() as terminal:
        keyboard = terminal.streams["stdout"]
        job = spawn(
            "--", "sh", "-c", "sleep 1; echo got $0", "{}", stdin=keyboard, **terminal.streams
        )
        terminal.type("a\n")
        terminal.wait_for("got a")
        terminal.type("\x04")
        job.wait()
        assert "/s" not in terminal.screen()


def test_no_bar_erases_the_prompt_of_a_shell(sandbox, run):
    with Terminal() as terminal:
        script = "set -m; inspan run -- sh -c 'sleep 1; echo over' & wait"
        streams = terminal.streams | {"stdin": terminal.streams["stdout"]}
        sandbox.run("bash", "-c", f"exec 3<>$(tty); {script}", **streams)
        assert "over" in terminal.screen()
        assert "/s" not in terminal.screen()


def test_a_stopped_reader_pauses_the_job(sandbox, cluster, spawn):
    up = cluster(options=["--silence", "1s"])
    script = "echo {} >> ran; printf %60000s {}"
    job = spawn("--array", "1000-1599", "--shell", "--", script, stdout=subprocess.PIPE)
    assert up.wait_for_stall()["done"] < 600
    stalled_s = up.status()["broker"]["uptime_s"]
    up.wait_for(lambda now: now["broker"]["uptime_s"] > stalled_s + 1.5, "a silence to pass")
    printed = job.popen.stdout.read()
    job.wait()
    assert printed == b"".join(b"%60000d" % n for n in range(1000, 1600))
    assert len((sandbox.work / "ran").read_text().split()) == 600


def test_output_that_cannot_be_written_is_an_error(run):
    with open("/dev/full", "wb") as full:
        assert "No space left" in run("--", "echo", "lost", stdout=full, status=1).stderr


def test_workers_write_files_in_their_own_directories(sandbox, run):
    words = ["--sweep", "n=a,b", "--workdir", "in/{n}", "--output", "out/{n}.txt"]
    assert run(*words, "--", "pwd").stdout == ""
    assert (sandbox.work / "out/b.txt").read_text() == f"{sandbox.work}/in/b\n"


# Ending early


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_job_also_behind_a_stopped_reader(sandbox, cluster, spawn, number):
    up = cluster()
    script = "[ {} = 2 ] && exec sleep 600; head -c 5000000 /dev/zero"
    job = spawn("--array", "1-2", "--shell", "--", script, stdout=subprocess.PIPE)
    job.popen.stdout.peek()
    wait_until(lambda: sandbox.processes("sleep"), "the second command")
    job.signal(number)
    assert job.wait(128 + number).stderr == ""
    assert not sandbox.processes("sleep")
    assert up.status()["jobs"][0]["state"] == "cancelled"


def test_a_second_signal_does_not_wait_for_the_commands(sandbox, cluster, spawn):
    cluster()
    job = spawn("--shell", "--", f"trap 'touch warned' TERM; touch started; {await_file('go')}")
    for event in ("started", "warned"):
        wait_until((sandbox.work / event).exists, event)
        assert job.returncode is None
        job.signal(signal.SIGINT)
    job.wait(130)
    assert sandbox.processes("sh")
    (sandbox.work / "go").touch()


@pytest.mark.parametrize("script", ["echo {}", "[ {} = 1 ] && echo 1 || sleep 600"])
def test_a_closed_pipe_ends_the_job(sandbox, spawn, script):
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "wb") as writer:
        job = spawn("--array", "1-1000000000", "--shell", "--", script, stdout=writer)
        writer.close()
        assert reader.readline() == b"1\n"
    assert job.wait(141).stderr == ""
    assert not sandbox.processes("sleep")


def test_another_command_can_look_at_and_cancel_an_attached_job(cluster, spawn):
    up = cluster()
    job = spawn("--", "sleep", "600")
    reference = up.wait_for_job(lambda job: job["state"] == "running", "the job")["id"][:8]
    assert "attached" in up.inspan("status", reference).stdout
    assert "attached" in up.inspan("output", reference, status=2).stderr
    up.inspan("cancel", reference)
    assert "cancelled" in job.wait(1).stderr


def test_a_cluster_that_stops_leaves_a_way_to_go_on(cluster, spawn):
    up = cluster()
    job = spawn("--array", "1-3", "--shell", "--", "[ {} = 1 ] || sleep 600; echo {}")
    job.wait_for_output("1\n")
    up.down()
    assert job.wait(75).stderr.endswith("--only 1-2\n")


# Failures


def test_the_end_tells_what_failed_and_how_to_run_that_again(sandbox, cluster, run):
    host = cluster().status()["workers"][0]["host"]
    script = "echo {index} {seed}; [ -e mended -o {n} = a ] || { echo no {n} >&2; exit 3; }"
    words = ["--sweep", "m=1,2", "--sweep", "n=a,b", "--shell", "--", script]
    first = run(*words, status=1)
    assert "2 of 4 packages failed" in first.stderr
    assert f"package 3 (m=2 n=b) on {host}: it exited with status 3; it said: no b" in first.stderr
    (sandbox.work / "mended").touch()
    again = run(*first.stderr.split()[-2:], *words)
    assert again.stdout.splitlines() == first.stdout.splitlines()[1::2]


def test_many_failures_take_few_lines(cluster, run):
    cluster()
    words = ["--array", "1-400", "--shell", "--", "echo {}; exit $(({index} % 2))"]
    first = run(*words, status=1)
    assert len(first.stderr.splitlines()) < 20 and len(first.stderr) < 2000
    assert "and 190 more: it exited with status 1" in first.stderr
    assert run(*first.stderr.split()[-2:], *words, status=1).stdout == lines_of(range(2, 401, 2))


def test_what_to_do_on_an_error(cluster, run):
    cluster()
    command = ["--shell", "--", "echo {}; [ {} != 3 ]"]
    ignored = run("--on-error", "ignore", "--array", "1-5", *command)
    assert ignored.stdout == lines_of(range(1, 6))
    assert "1 of 5 packages failed" in ignored.stderr
    stopped = run("--on-error", "stop", "--array", "1-1000000000", *command, status=1)
    assert stopped.stdout.startswith("1\n2\n3\n")
    assert re.search(r"--only 2\S*-\n$", stopped.stderr)


def test_causes_are_named(cluster, run):
    cluster()
    script = "case {} in 1) sleep 600;; 2) kill -SEGV $$;; esac"
    done = run("--json", "--timeout", "1s", "--array", "1-2", "--shell", "--", script, status=1)
    assert [record["cause"] for record in records(done)] == ["timeout", "signal"]
    assert "not on PATH" in run("--", "no-such-program", status=1).stderr
    assert "4096 cores" in run("--cpus", 4096, "--", "true", status=2).stderr


# Needs


def test_needs_and_their_alternatives_reach_the_command(cluster, run):
    cluster()
    command = ["--shell", "--", "echo $INSPAN_VARIANT $OMP_NUM_THREADS"]
    assert run("--cpus", 2, "--within", "socket", "--mem", "1G", *command).stdout == "0 2\n"
    assert run("--needs", "gpus=64", "--needs", "cpus=3", *command).stdout == "1 3\n"


def test_j_goes_past_the_cores(run):
    script = "touch {}; until [ $(ls | wc -l) = 7 ]; do sleep 0.02; done"
    run("-j", 7, "--array", "1-7", "--shell", "--", script)


def test_limit_holds_within_a_job(run):
    run(
        "--limit",
        1,
        "--array",
        "1-12",
        "--shell",
        "--",
        ": {}; mkdir lock && sleep 0.02 && rmdir lock",
    )


def test_a_login_node_computes_only_when_told(sandbox, run):
    (sandbox.work / "slurm.conf").touch()
    env = {"SLURM_CONF": "slurm.conf", "INSPAN_LOCAL": None}
    assert "--local" in run("--", "true", env=env, status=2).stderr
    assert run("--local", "--shell", "--", "echo -$INSPAN_LOCAL-", env=env).stdout == "--\n"


# Help


def complete(sandbox, *words):
    script = """. "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _inspan
        printf '%s\\n' "${COMPREPLY[@]}" """
    file = sandbox.tree.prefix / "share/bash-completion/completions/inspan"
    return sandbox.run("bash", "-c", script, "bash", file, "inspan", *words).stdout.split()


def test_every_command_has_examples_a_man_page_and_completion(sandbox, tree):
    commands = re.findall(r"^  (\w+) ", sandbox.run("inspan", "--help").stdout, re.M)
    assert {"run", "submit", "wait", "output", "cancel", "retry", "forget"} < set(commands)
    assert set(commands) < set(complete(sandbox, ""))
    pages = tree.prefix / "share/man/man1"
    for command in commands:
        text = sandbox.run("inspan", command, "--help").stdout
        options = re.findall(r"^ {2,6}(?:-., )?(--[a-z-]+)", text, re.M)
        assert re.search(r"^Examples?:\n.*inspan", text, re.M | re.S), command
        assert complete(sandbox, command, "--") == options
        page = (pages / f"inspan-{command}.1").read_text().replace("\\-", "-")
        assert re.findall(r"^\.TP\n.*?(--[a-z-]+)", page, re.M) == options
        assert f"inspan\\-{command}(1)" in (pages / "inspan.1").read_text()
    assert "offline" in (pages / "inspand.1").read_text()


def test_completion_of_jobs_and_values(sandbox):
    (sandbox.work / "fits.inspan").mkdir()
    assert complete(sandbox, "output", "") == ["last", "fits"]
    assert complete(sandbox, "submit", "--after", "f") == ["fits"]
    assert complete(sandbox, "run", "--on-error", "=", "s") == ["stop"]
    assert "inspand" in complete(sandbox, "run", "--", "inspa")
