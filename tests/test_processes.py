"""Commands as processes: what they get, their limits, and that nothing of them stays."""

import hashlib
import os
import random
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import procfs
from support.cluster import machine
from support.waiting import wait_until

KIB = 2**10
MIB = 2**20
EXECUTOR = "inspan-executor"

# One process stays in the command's group, and one forks twice, calls setsid and ignores SIGTERM.
# Once both run, the file "ready" exists.
DAEMONS = """
( setsid sh -c 'trap "" TERM; : >daemon; exec sleep 600' & )
sleep 600 &
until [ -e daemon ]; do sleep 0.01; done
: >"$TMPDIR/scrap"
echo so far
: >ready
"""

HOSTILE = [
    b"two  spaces ",
    b'it\'s "quoted"',
    b"$(touch ran) `touch ran` ${HOME} $1",
    b"'; touch ran; '",
    b'"; touch ran; "',
    b"{} {index} {{x}} {a,b}",
    b"line\nbreak\r\n",
    b"\xff\xfe\xc3 \x01\x7f \xe2\x82\xac",
    b"back\\slash\\",
    b"*",
    b"-n",
    b"",
]


def arguments(options, command):
    return ["inspan", "run", *options.split(), "--", *command]


@pytest.fixture
def up(cluster):
    return cluster(env=machine(cores=4))


@pytest.fixture
def run(sandbox):
    """`run("--array 1-3", "echo", "{}")`; the keywords are those of Sandbox.run."""
    return lambda options, *command, **keys: sandbox.run(*arguments(options, command), **keys)


@pytest.fixture
def spawn(sandbox):
    return lambda options, *command, **keys: sandbox.spawn(*arguments(options, command), **keys)


@pytest.fixture
def script(sandbox):
    """Writes an executable file, and returns the word that starts it."""

    def write(name, text, first_line="#!/bin/sh\n"):
        draft = sandbox.work / f"{name}.new"
        draft.write_text(first_line + text)
        draft.chmod(0o755)
        draft.rename(sandbox.work / name)
        return f"./{name}"

    return write


def wait_for_file(sandbox, name):
    wait_until((sandbox.work / name).exists, f"the file {name}")


def temporaries(sandbox):
    """What commands and their executors have left in $TMPDIR and beside --output."""
    return [*sandbox.tmp.glob("inspan-????????.*"), *sandbox.work.rglob(".inspan-*")]


def wait_until_clean(sandbox):
    wait_until(lambda: not sandbox.processes("sleep"), "the command's processes to end")
    wait_until(lambda: not temporaries(sandbox), "its temporary files to go")


# ---- What a command gets ----


@pytest.mark.parametrize(
    ("options", "command"),
    [
        ("", ["printf", "<%s>"]),
        ("", ["printf", "%s", "<{}>"]),
        ("-n 5", ["printf", "<%s>", "{}"]),
        ("--shell", ["printf '<%s>'"]),
        ("--shell -n 5", ["printf '<%s>' {}"]),
        ("--shell", ["printf %s '<{}>'"]),
        ("--shell", ['printf %s "<{}>"']),
        ("--shell", ["printf %s \"$(printf '<%s>' {})\""]),
        ("--shell", ["printf %s \"`printf %s '<{}>'`\""]),
        ("--shell", ["head -c -1 <<E\n<{}>\nE"]),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_values_arrive_unchanged(sandbox, run, options, command):
    values = b"".join(value + b"\0" for value in HOSTILE)
    done = run(f"--lines - -0 {options}", *command, input=values)
    assert done.stdout_bytes == b"".join(b"<%s>" % value for value in HOSTILE)
    assert not (sandbox.work / "ran").exists()


def test_the_environment(sandbox, up, run):
    inherited = {"INSPAN_INDEX": "99", "MINE": "a b", "OMPI_COMM_WORLD_RANK": "3"}
    done = run("--array 5-6 --cpus 2", "sh", "-c", "env; echo", env=inherited)
    seen = [[line.split("=", 1) for line in env.splitlines()] for env in done.stdout.split("\n\n")]
    job = up.status()["jobs"][0]["id"]
    for index, env in enumerate(map(dict, seen[:2])):
        assert env["INSPAN_JOB"].startswith(job)
        assert (env["INSPAN_INDEX"], env["INSPAN_ATTEMPT"]) == (str(index), "0")
        assert (env["INSPAN_VARIANT"], env["OMP_NUM_THREADS"]) == ("0", "2")
        assert (env["MINE"], env["PWD"]) == ("a b", str(sandbox.work))
        assert not {"OMPI_COMM_WORLD_RANK", "INSPAN_EXECUTOR"} & env.keys()
    names = [line.split("=")[0] for line in run("", "env", env=inherited).stdout.splitlines()]
    assert sorted(names) == sorted(set(names))


def test_the_variant_and_the_attempt(up, run):
    command = "echo $INSPAN_VARIANT $INSPAN_ATTEMPT; [ $INSPAN_ATTEMPT = 2 ]"
    assert run("--needs cpus=64 --needs cpus=1 --retries 2 --shell", command).stdout == "1 2\n"


def test_input_signals_and_descriptors_are_as_from_a_fresh_shell(sandbox, up):
    deaf = ["sh", "-c", 'trap "" HUP INT PIPE; exec "$@"', "sh", "inspan", "run", "--"]
    masks = sandbox.run(*deaf, "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout
    # glibc's posix_spawn ignores the two signals that it keeps for itself.
    assert [int(mask, 16) & 0x7FFFFFFF for mask in masks.split()[1::2]] == [0, 0]
    look = "readlink /proc/$$/fd/0; ls /proc/$$/fd; ulimit -n"
    *descriptors, limit = sandbox.run(*deaf, "sh", "-c", look).stdout.split()
    assert descriptors == ["/dev/null", "0", "1", "2"]
    assert min(1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]) <= int(limit) <= 16384


def test_each_command_has_an_empty_private_tmpdir(sandbox, up, run):
    command = (
        """cd "$TMPDIR"; stat -c %a .; ls -A; mkdir -p a/b; : >a/b/{}; chmod 0 a; chmod 777 ."""
    )
    assert run("--array 1-40 --shell", command).stdout == "700\n" * 40
    wait_until_clean(sandbox)


def test_a_tmpdir_that_the_node_lacks_is_replaced(up, run):
    run("", "mktemp", env={"TMPDIR": "/no/such/folder"})


def test_workdir(sandbox, run, script):
    where = script("where", 'echo "$(pwd -P) $1"')
    done = run("--lines - --workdir runs/{}", where, "{#}", input="a $b\nc/d\n")
    assert done.stdout == f"{sandbox.work}/runs/a $b 1\n{sandbox.work}/runs/c/d 2\n"
    done = run("--sweep x=e --workdir runs/{x}", "printenv", "PWD")
    assert done.stdout == f"{sandbox.work}/runs/e\n"


def test_a_workdir_that_cannot_be_made_fails_that_package(sandbox, run):
    (sandbox.work / "file").touch()
    done = run("--sweep d=a,file/b,c --workdir {d}", "echo", "{d}", status=1)
    assert done.stdout == "a\nc\n"
    assert "file/b for --workdir: Not a directory" in done.stderr


# ---- Starting ----


MPI_PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        printf("%d\n", size);
    return MPI_Finalize();
}
"""


def test_a_command_is_an_mpi_program_or_calls_mpirun(sandbox, cluster, run):
    (sandbox.work / "size.c").write_text(MPI_PROGRAM)
    subprocess.run(["mpicc", "size.c", "-o", "size"], cwd=sandbox.work, check=True)
    cluster(ranks=2)
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    assert run("--array 1-2", "./size", env=as_root).stdout == "1\n1\n"
    launch = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", "{}", "./size"]
    assert run("--array 2-3", *launch, env=as_root).stdout == "2\n3\n"


@pytest.mark.parametrize(
    ("options", "command", "line"),
    [
        ("--lines -", ["printf", "%s"], "{}"),
        ("--lines - --shell", ["printf %s {}"], "{}"),
        ("--commands -", [], "printf %s {}"),
    ],
    ids=["words", "shell", "commands"],
)
def test_a_line_too_long_for_exec_fails_alone(run, options, command, line):
    values = ["a" * 100 * KIB, "b" * 3 * MIB, "c"]
    lines = "".join(line.format(value) + "\n" for value in values)
    done = run(options, *command, input=lines, status=1)
    assert done.stdout == values[0] + values[2]
    assert "too long" in done.stderr
    assert len(done.stderr) < 10 * KIB


@pytest.mark.parametrize(
    ("text", "cause"),
    [("#!/no/such/shell\n", "the interpreter of"), ("\x7fELF\0", "Exec format error")],
)
def test_a_program_that_cannot_start_fails_the_job_at_once(up, run, script, text, cause):
    done = run("--array 1-1000000000", script("broken", text, first_line=""), status=None)
    assert done.returncode in (1, 2)
    assert cause in done.stderr


def test_a_program_that_one_node_lacks_runs_on_the_others(sandbox, three_hosts, run):
    for host in ("h1", "h3"):
        sandbox.run("cp", "/bin/echo", "/run/local", host=host)
    assert run("--array 1-300", "/run/local").stdout.split() == [str(n) for n in range(1, 301)]


def test_a_program_that_an_input_names_is_that_packages_affair(run, script):
    plain = script("plain", "echo no first line", first_line="")
    done = run("--lines -", "{}", input=f"no-such-program\n{plain}\n", status=1)
    assert done.stdout == "no first line\n"
    assert "no-such-program: it is not on PATH" in done.stderr


def test_two_versions_of_a_program_never_mix(sandbox, up, run, spawn, script):
    wait = 'if [ "$1" = 3 ]; then : >ready; until [ -e go ]; do sleep 0.01; done; fi'
    job = spawn("--array 1-6 --cpus 4 --name job", script("tool", f"{wait}; echo old"))
    wait_for_file(sandbox, "ready")
    script("tool", "echo new")
    (sandbox.work / "go").touch()
    assert job.wait(status=None).returncode != 0
    assert job.stdout == "old\n" * 3
    assert "rebuilt" in job.stderr
    sandbox.run("inspan", "retry", "job")
    sandbox.run("inspan", "wait", "job")
    assert sandbox.run("inspan", "output", "job").stdout == "old\n" * 3 + "new\n" * 3


@pytest.fixture
def up_with_ulimit(sandbox):
    yield lambda options: sandbox.run("sh", "-c", f"ulimit {options} && exec inspan up")
    sandbox.run("inspan", "down", status=None)


@pytest.mark.unsanitized
def test_hundreds_of_lanes_with_a_low_soft_limit_on_open_files(sandbox, up_with_ulimit, spawn):
    up_with_ulimit("-S -n 256")
    os.mkfifo(sandbox.work / "gate")
    with open(sandbox.work / "gate", "r+b", buffering=0) as gate:
        job = spawn("--array 1-200 -j 200", "sh", "-c", "exec head -c 1 gate")
        wait_until(lambda: len(sandbox.processes("head")) == 200, "all to run at once")
        gate.write(b"x" * 200)
        assert job.wait().stdout == "x" * 200


@pytest.mark.unsanitized
def test_a_hard_limit_on_open_files_leaves_fewer_lanes(up_with_ulimit, run):
    up_with_ulimit("-n 256")
    done = run("--array 1-600 -j 300 --shell", "sleep 0.5; echo {}")
    assert done.stdout.split() == [str(n) for n in range(1, 601)]
    assert "Too many open files" in done.stderr


# ---- Output ----


@pytest.mark.parametrize("options", ["", "--name job"], ids=["attached", "kept"])
def test_binary_output_of_any_size_is_whole(sandbox, up, run, options):
    data = random.Random(1).randbytes(5 * MIB)
    (sandbox.work / "data").write_bytes(data)
    edges = [edge + step for edge in (64 * KIB, 256 * KIB - 64) for step in (-1, 0, 1)]
    sizes = [5 * MIB, 0, 1, *edges]
    done = run(f"{options} --lines -", "head", "data", "-c", input="\n".join(map(str, sizes)))
    expected = b"".join(data[:size] for size in sizes)
    assert hashlib.sha256(done.stdout_bytes).digest() == hashlib.sha256(expected).digest()


def test_both_streams_of_a_failed_command_are_whole(run):
    command = "seq {}; seq {} | tr 0-9 a-j >&2; exit 3"
    done = run("--array 5,200000 --shell", command, status=1)
    texts = ["".join(f"{n}\n" for n in range(1, last + 1)) for last in (5, 200_000)]
    assert done.stdout == "".join(texts)
    assert texts[1].translate(str.maketrans("0123456789", "abcdefghij")) in done.stderr
    assert "status 3" in done.stderr


def test_what_a_command_does_to_its_output_does_not_reach_the_next(up, run):
    command = "[ $(({index} % 2)) = 0 ] && exec dd oflag=nonblock status=none; exec cat {}"
    done = run("--lines - --cpus 4 --shell", command, input="/proc/self/fdinfo/1\n" * 100)
    flags = [int(line.split()[1], 8) for line in done.stdout.splitlines() if "flags" in line]
    assert [flag & os.O_NONBLOCK for flag in flags] == [0] * 50


def test_quick_commands_do_not_wait_for_a_slow_one_after_them(up, spawn):
    job = spawn("--array 1-500 --cpus 4 --shell", "[ {} = 400 ] && exec sleep 600; echo {}")
    job.wait_for_output("399\n")


@pytest.mark.unsanitized
def test_a_command_that_prints_without_end(sandbox, up, spawn):
    job = spawn("", "yes")
    printer = wait_until(lambda: sandbox.processes("yes"), "the command")[0]

    def written():
        up.status()
        return int(Path(f"/proc/{printer}/io").read_text().split()[3])

    wait_until(lambda: written() > 500 * MIB, "it to have printed much")
    assert sandbox.peak_memory() < 100 * MIB
    job.signal(signal.SIGINT)
    job.wait(status=None)
    wait_until(lambda: not sandbox.processes("yes"), "it to end")


def test_output_files_get_their_names_only_on_success(sandbox, up, run):
    out = sandbox.work / "out dir"
    out.mkdir()
    (out / "1.txt").write_text("earlier\n")
    command = 'echo text {}; echo note {} >&2; [ ! -e "out dir/0.txt" -o {} != 0 ] && [ {} != 1 ]'
    words = ["--array", "0-2", "--shell", "--output", "out dir/{}.txt", "--", command]
    done = sandbox.run("inspan", "run", *words, status=1)
    files = {path.name: path.read_text() for path in out.iterdir()}
    assert files == {"0.txt": "text 0\n", "1.txt": "earlier\n", "2.txt": "text 2\n"}
    assert done.stdout == "text 1\n"
    assert all(f"note {n}\n" in done.stderr for n in range(3))


def test_an_output_path_is_as_typed_and_must_be_a_file(sandbox, run):
    os.mkfifo(sandbox.work / "fifo")
    done = run("--lines - --output {} --workdir w", "echo", input="fifo\nnew/$x *\n", status=1)
    assert "fifo for --output: it is not a file" in done.stderr
    assert (sandbox.work / "fifo").is_fifo()
    assert (sandbox.work / "new/$x *").read_text() == "new/$x *\n"


# ---- Ending ----


def test_a_timeout_asks_first_and_then_kills_all(sandbox, up, run, script):
    body = f"[ $1 = 2 ] || exec echo $1\ntrap 'echo asked' TERM\n{DAEMONS}wait; wait; sleep 600"
    done = run("--array 1-3 --timeout 3s", script("slow", body), status=1)
    assert not sandbox.processes("sleep")
    assert done.stdout == "1\nso far\nasked\n3\n"
    assert "timeout" in done.stderr


def test_a_timeout_holds_while_nobody_reads_the_output(sandbox, up, spawn):
    job = spawn("--timeout 2s", "yes")
    wait_until(lambda: sandbox.processes("yes"), "the command")
    job.signal(signal.SIGSTOP)
    wait_until(lambda: not sandbox.processes("yes"), "the command to end")
    job.signal(signal.SIGCONT)
    assert "timeout" in job.wait(status=1).stderr


def test_what_a_command_leaves_running_is_ended(sandbox, up, run, script):
    done = run("", script("leaver", DAEMONS))
    assert not sandbox.processes("sleep")
    assert done.stdout == "so far\n"
    assert "left running" in done.stderr


def test_a_straggler_may_finish(run):
    done = run("--shell", "(while kill -0 $$ 2>&-; do :; done; echo late) &")
    assert (done.stdout, "left running" in done.stderr) == ("late\n", False)


@pytest.mark.parametrize("how", ["interrupt", "cancel", "client killed", "worker killed", "down"])
def test_nothing_survives(sandbox, cluster, spawn, script, how):
    up = cluster(ranks=2)
    options = "--output out" + " --name job" * (how == "cancel")
    job = spawn(options, script("tree", f"trap ': >asked; exit' TERM\n{DAEMONS}wait"))
    wait_for_file(sandbox, "ready")
    started = sandbox.processes("sleep")
    left = temporaries(sandbox)
    assert len(started) >= 1
    assert len(left) == 2
    if how == "cancel":
        up.inspan("cancel", "job")
    elif how == "worker killed":
        os.kill(up.status()["workers"][0]["pid"], signal.SIGKILL)
    elif how == "down":
        up.down()
    else:
        job.signal(signal.SIGINT if how == "interrupt" else signal.SIGKILL)
    wait_until(lambda: not any(map(procfs.is_alive, started)), "its processes to end")
    wait_until(lambda: not any(map(Path.exists, left)), "its temporary files to go")
    assert (sandbox.work / "asked").exists()
    assert not (sandbox.work / "out").exists()


def test_nothing_survives_a_killed_executor(sandbox, up, spawn, script):
    job = spawn("--output out", script("tree", f"[ -e ready ] && exec echo again\n{DAEMONS}wait"))
    wait_for_file(sandbox, "ready")
    for executor in sandbox.processes(EXECUTOR):
        os.kill(executor, signal.SIGKILL)
    job.wait()
    wait_until_clean(sandbox)
    assert (sandbox.work / "out").read_text() == "again\n"


@pytest.mark.parametrize("kill", ["kill -KILL $$", "kill -TERM $$", "kill 0"])
def test_a_command_that_is_killed_is_not_run_again(sandbox, run, kill):
    done = run("--shell", f"echo once >>runs; {kill}", status=1)
    assert (sandbox.work / "runs").read_text() == "once\n"
    assert "killed by signal" in done.stderr


# ---- Memory ----

# Each of that many processes takes that many MiB, and stays for that many seconds.
HOG = """
import os, sys, time
processes, size, seconds = map(int, sys.argv[1].split(":"))
for _ in range(processes - 1):
    if os.fork() == 0:
        os.setsid()
        break
held = b"x" * (size << 20)
time.sleep(seconds)
"""


@pytest.mark.parametrize("greedy", ["1:300:600", "6:40:600", "1:160:0"])
def test_a_command_that_exceeds_its_memory_fails_alone(sandbox, up, run, script, greedy):
    hog = script("hog", HOG, first_line=f"#!{sys.executable}\n")
    lines = f"1:60:1\n{greedy}\n2:20:1\n"
    done = run("--lines - --mem 150MiB --shell", f"{hog} {{}} && echo {{#}}", input=lines, status=1)
    assert done.stdout.split() in (["1", "3"], ["1", "2", "3"])
    assert done.stderr.count("past its limit of 150.0 MiB") == 1
    assert up.status()["jobs"][0]["failed"] == 1
    assert not sandbox.processes("hog")


def test_pages_that_a_commands_processes_share_count_once(run):
    code = "import os, time; held = b'x' * (80 << 20); os.fork(); os.fork(); time.sleep(0.5)"
    run("--mem 150MiB", sys.executable, "-c", code)


# ---- Files that make a named job the same job ----


@pytest.mark.parametrize(
    ("options", "command"),
    [
        ("", ["cat", "input"]),
        ("", ["dd", "status=none", "if=input"]),
        ("--workdir w", ["cat", "../input"]),
        ("--shell", ["cat <'input'"]),
        ("--depends input --shell", ["cat inpu?"]),
    ],
    ids=["argument", "option", "workdir", "shell", "depends"],
)
def test_a_changed_file_is_never_a_stale_result(sandbox, up, run, options, command):
    (sandbox.work / "input").write_text("one")
    for _ in range(2):
        assert run(f"--name job {options}", *command).stdout == "one"
    (sandbox.work / "input").write_text("other")
    assert "input" in run(f"--name job {options}", *command, status=2).stderr
