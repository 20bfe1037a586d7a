"""inspan up, down, status, workers and topo, and the supervisor between them."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support import procfs
from support.cluster import Cluster
from support.waiting import wait_until

QUICK = ["--silence", "1s"]
COMMANDS = ["up", "down", "status", "workers", "topo"]


def supervisor_of(cluster):
    return json.loads((cluster.dir / "launch").read_text())["supervisor"]["pid"]


def launcher_of(cluster):
    return json.loads((cluster.dir / "launch").read_text())["launcher"]["pid"]


def rank_pids(status):
    return {status["broker"]["pid"], *(worker["pid"] for worker in status["workers"])}


def environment_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


def wait_for_restart(cluster, before):
    """The status under the next broker; by then nothing of the last launch may run."""
    after = cluster.wait_for(lambda s: s["broker"]["pid"] != before["broker"]["pid"], "a restart")
    assert not list(filter(procfs.is_alive, rank_pids(before)))
    return after


def assert_nothing_left(sandbox):
    assert sandbox.processes() == []
    assert list(sandbox.tmp.iterdir()) == []


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def breakable(sandbox):
    """The environment of a launcher that fails once the file `broken` exists."""
    mpirun = shutil.which("mpirun")
    text = f'[ -e broken ] && echo "no licence" >&2 && exit 0\nexec {mpirun} "$@"'
    return {"INSPAN_MPIRUN": script(sandbox.work / "launcher", text)}


# Usage


def test_help_lists_the_commands_and_each_has_an_example(sandbox):
    overview = sandbox.run("inspan", "--help").stdout
    for command in COMMANDS:
        assert f"  {command} " in overview
        text = sandbox.run("inspan", command, "--help").stdout
        assert f"  inspan {command}" in text.partition("Example")[2]
    assert sandbox.run("inspan", "--version").stdout.startswith("inspan 0.")


@pytest.mark.parametrize(
    "words, complaint",
    [
        ([], "Usage"),
        (["sideways"], "unknown command 'sideways'"),
        (["\x1b[2J"], "'\\x1b[2J'"),
        (["up", "--rank", "2"], "--rank: unknown option"),
        (["up", "4"], "unexpected argument '4'"),
        (["up", "--ranks", "0"], "--ranks takes a number"),
        (["up", "--ranks", "-1"], "--ranks takes a number"),
        (["up", "--ranks", "2x"], "--ranks takes a number"),
        (["up", "--silence", "15"], "with a unit"),
        (["up", "--silence", "1m30"], "with a unit"),
        (["up", "--silence", "-1s"], "with a unit"),
        (["up", "--silence", "1e3s"], "with a unit"),
        (["up", "--silence", "1ms"], "from 100ms"),
        (["up", "--opencl-devices", "some"], "gpu, all or none"),
        (["up", "--hosts", "h1,,h2"], "--hosts takes names"),
        (["up", "--hosts", "-oOption"], "--hosts takes names"),
        (["up", "--hosts", "h1,h1"], "twice"),
        (["up", "--hosts", "h1,h2", "--ranks", "1"], "too few"),
        (["topo", "--level", "l9"], "l3, socket"),
    ],
)
def test_bad_usage_starts_nothing(sandbox, words, complaint):
    env = {"INSPAN_MPIRUN": "/bin/false"}
    assert complaint in sandbox.run("inspan", *words, status=2, env=env).stderr
    assert not sandbox.dir.exists()


@pytest.mark.parametrize("text, ms", [("250ms", 250), ("1.5s", 1500), ("1h30m", 5400000)])
def test_durations(cluster, text, ms):
    words = procfs.command_line(cluster(options=["--silence", text]).status()["broker"]["pid"])
    assert words[words.index("--silence-ms") + 1] == str(ms)


@pytest.mark.parametrize("command", ["down", "status", "workers", "topo"])
def test_without_a_cluster(sandbox, command):
    assert "no cluster" in sandbox.run("inspan", command, status=69).stderr
    assert not sandbox.dir.exists()


# Starting


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_up_and_down(sandbox, cluster, ranks):
    up = cluster(ranks)
    assert len(rank_pids(up.status())) == ranks
    assert (launcher_of(up) == up.status()["broker"]["pid"]) == (ranks == 1)
    up.down()
    assert_nothing_left(sandbox)
    assert {path.name for path in up.dir.iterdir()} <= {"key", "log"}
    assert "starting again" not in up.log()


def test_runs_from_the_build_tree(sandbox, tree):
    inspan = tree.build / "cli/inspan"
    broker = sandbox.run(inspan, "up", "--json").json()["broker"]["pid"]
    assert procfs.command_line(broker)[0] == str(tree.build / "daemon/inspand")
    sandbox.run(inspan, "down")


def test_the_cluster_holds_none_of_the_callers_descriptors(sandbox):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    sandbox.run("inspan", "up", "--quiet", stdout=writer, stderr=writer, pass_fds=[writer])
    os.close(writer)
    assert os.read(reader, 1) == b""
    os.close(reader)
    sandbox.run("inspan", "down")


def test_up_again_succeeds_unless_it_asks_for_something_else(cluster):
    up = cluster(2)
    broker = up.status()["broker"]["pid"]
    assert "already up" in up.inspan("up").stdout
    assert up.inspan("up", "--ranks", 2, "--json").json()["started"] is False
    assert "with 2 ranks" in up.inspan("up", "--ranks", 3, status=2).stderr
    up.inspan("up", "--hosts", "h1,h2", status=2, env={"INSPAN_MPIRUN": "/bin/false"})
    assert up.status()["broker"]["pid"] == broker


def test_many_at_once_start_one_cluster(sandbox):
    starters = [sandbox.spawn("inspan", "up", "--json") for _ in range(16)]
    answers = [starter.wait().json() for starter in starters]
    assert sum(answer["started"] for answer in answers) == 1
    assert {answer["broker"]["pid"] for answer in answers} == set(sandbox.processes("inspand"))
    sandbox.run("inspan", "down")


def test_a_failed_start_shows_its_cause(sandbox, breakable):
    (sandbox.work / "broken").touch()
    assert "no licence" in sandbox.run("inspan", "up", "--ranks=2", env=breakable, status=69).stderr
    missing = {"INSPAN_MPIRUN": "/no/such/mpirun"}
    said = sandbox.run("inspan", "up", "--ranks=2", env=missing, status=69).stderr
    assert "/no/such/mpirun" in said and "no licence" not in said
    assert_nothing_left(sandbox)


@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_that_fail_at_start_show_the_cause(sandbox, ranks):
    (sandbox.dir / "key").mkdir(parents=True)
    sandbox.dir.chmod(0o700)
    said = sandbox.run("inspan", "up", "--ranks", ranks, "--listen", status=69).stderr
    assert "key" in said
    assert_nothing_left(sandbox)


def test_the_users_mpi_settings_win(cluster):
    words = ["--", "--mca", "mpi_event_tick_rate", "2", "--bind-to", "none", "-x", "COLOUR=red"]
    up = cluster(2, options=words, env={"OMPI_MCA_btl": "^openib"})
    seen = environment_of(up.status()["broker"]["pid"])
    assert seen["OMPI_MCA_btl"] == "^openib"
    assert seen["OMPI_MCA_mpi_event_tick_rate"] == "2"
    assert seen["COLOUR"] == "red"


@pytest.mark.parametrize("ranks", [1, 2])
def test_up_from_within_an_mpi_job(sandbox, ranks):
    root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    sandbox.run("mpirun", "-n", 1, "inspan", "up", "--ranks", ranks, env=root)
    assert len(rank_pids(Cluster(sandbox).status())) == ranks
    sandbox.run("inspan", "down")


@pytest.mark.parametrize("variable", ["SLURM_CONF", "PBS_CONF_FILE"])
def test_a_login_node_computes_only_when_told_to(sandbox, variable):
    (sandbox.work / "scheduler.conf").touch()
    env = {variable: str(sandbox.work / "scheduler.conf"), "INSPAN_LOCAL": None}
    for words in ([], ["--no-workers", "--ranks", 2]):
        assert "--local" in sandbox.run("inspan", "up", *words, env=env, status=2).stderr
    assert not sandbox.dir.exists()
    for words, more in (["--local"], {}), (["--no-workers"], {}), ([], {"INSPAN_LOCAL": "1"}):
        sandbox.run("inspan", "up", *words, env=env | more)
        sandbox.run("inspan", "down")


# Stopping


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_foreground_is_a_down(sandbox, number):
    foreground = sandbox.spawn("inspan", "up", "--foreground", "--ranks", 2)
    foreground.wait_for_output("is up")
    foreground.signal(number)
    foreground.wait(128 + number)
    assert_nothing_left(sandbox)
    assert not (sandbox.dir / "address").exists()


def test_the_foreground_ends_with_its_cluster(sandbox):
    foreground = sandbox.spawn("inspan", "up", "--foreground")
    foreground.wait_for_output("is up")
    sandbox.run("inspan", "down")
    foreground.wait(0)


def test_down_during_a_start_that_hangs(sandbox):
    text = "trap '' TERM; setsid sleep 600 & touch started; wait"
    env = {"INSPAN_MPIRUN": script(sandbox.work / "launcher", text)}
    starter = sandbox.spawn("inspan", "up", "--ranks", 2, env=env)
    wait_until((sandbox.work / "started").exists, "the launcher")
    sandbox.run("inspan", "down")
    assert "stopped before it was ready" in starter.wait(69).stderr
    assert_nothing_left(sandbox)


@pytest.mark.parametrize("victim", ["broker", "worker", "launcher", "supervisor"])
def test_down_with_something_frozen(sandbox, cluster, victim):
    up = cluster(3)
    status = up.status()
    pids = {
        "broker": status["broker"]["pid"],
        "worker": status["workers"][-1]["pid"],
        "launcher": launcher_of(up),
        "supervisor": supervisor_of(up),
    }
    os.kill(pids[victim], signal.SIGSTOP)
    up.down()
    assert_nothing_left(sandbox)
    assert not (up.dir / "address").exists()


@pytest.mark.parametrize("frozen", [False, True])
def test_down_after_the_supervisor_was_killed(sandbox, cluster, frozen):
    up = cluster(2)
    if frozen:
        os.kill(up.status()["broker"]["pid"], signal.SIGSTOP)
    os.kill(supervisor_of(up), signal.SIGKILL)
    up.down()
    assert_nothing_left(sandbox)


def test_down_stops_a_broker_that_was_started_by_hand(sandbox):
    broker = sandbox.spawn("inspand")
    Cluster(sandbox).wait_for(bool, "the broker")
    assert "already up" in sandbox.run("inspan", "up").stdout
    sandbox.run("inspan", "down")
    assert broker.returncode == 0


def test_drain_lets_a_running_package_finish(sandbox, cluster, tree):
    up = cluster()
    began, gate, ended = (sandbox.work / name for name in ("began", "gate", "ended"))
    sandbox.spawn(tree.program("stream"), "--in", f"work,log={began},await={gate},log={ended}")
    wait_until(began.exists, "the package to begin")
    down = sandbox.spawn("inspan", "down", "--drain")
    up.wait_for(lambda status: status["broker"]["draining"], "the drain")
    assert down.returncode is None
    gate.touch()
    down.wait()
    assert ended.exists()
    assert sandbox.processes("inspand") == []


def test_an_idle_cluster_leaves_nothing_also_when_the_next_follows_at_once(sandbox, tree):
    for _ in range(10):
        sandbox.run(tree.program("stream"))
    wait_until(lambda: not sandbox.processes(), "the cluster to end")
    assert_nothing_left(sandbox)
    assert not sandbox.dir.exists()


def test_up_does_not_settle_for_a_cluster_that_is_about_to_end(sandbox, cluster, tree):
    sandbox.run(tree.program("stream"))
    assert "--until-idle" not in procfs.command_line(cluster().status()["broker"]["pid"])


def test_up_says_when_the_cluster_in_use_will_not_stay(sandbox, tree):
    client = sandbox.spawn(tree.program("stream"), "--in", f"work,await={sandbox.work}/gate")
    Cluster(sandbox).wait_for_job(bool, "the job")
    assert "until it is idle" in sandbox.run("inspan", "up").stdout
    (sandbox.work / "gate").touch()
    client.wait()


# Supervision


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_frozen_broker_is_replaced(cluster, ranks, number):
    up = cluster(ranks, options=QUICK)
    before = up.status()
    os.kill(before["broker"]["pid"], number)
    wait_until(lambda: not procfs.is_alive(before["broker"]["pid"]), "the broker's end")
    assert len(rank_pids(wait_for_restart(up, before))) == ranks


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_dead_launcher_is_replaced_and_leaves_no_file(sandbox, cluster, number):
    up = cluster(3)
    before = up.status()
    maps = Path(f"/proc/{before['broker']['pid']}/maps").read_text().split()
    segments = [Path(word) for word in maps if word.startswith("/dev/shm/")]
    assert segments
    os.kill(launcher_of(up), number)
    wait_for_restart(up, before)
    assert not any(segment.exists() for segment in segments)
    up.down()
    assert_nothing_left(sandbox)


def test_one_lost_worker_is_shown_and_the_last_one_brings_a_restart(cluster):
    up = cluster(3, options=[*QUICK, "--no-workers"], env={"HWLOC_SYNTHETIC": "core:4 pu:1"})
    before = up.status()
    first, second = (worker["pid"] for worker in before["workers"])
    os.kill(first, signal.SIGKILL)
    status = up.wait_for(lambda s: s["workers"][0]["state"] == "lost", "the loss")
    assert status["broker"]["pid"] == before["broker"]["pid"]
    assert "1 worker lost" in up.inspan("workers").stdout
    os.kill(second, signal.SIGSTOP)
    assert [worker["state"] for worker in wait_for_restart(up, before)["workers"]] == ["up", "up"]


def test_restarts_come_to_an_end(sandbox, breakable):
    words = ["--foreground", "--ranks", 2, "--silence", "200ms"]
    foreground = sandbox.spawn("inspan", "up", *words, env=breakable)
    foreground.wait_for_output("is up")
    (sandbox.work / "broken").touch()
    os.kill(launcher_of(Cluster(sandbox)), signal.SIGKILL)
    assert "giving up" in foreground.wait(69).stderr
    assert_nothing_left(sandbox)


def test_down_between_restarts(sandbox, cluster, breakable):
    up = cluster(2, env=breakable)
    (sandbox.work / "broken").touch()
    os.kill(launcher_of(up), signal.SIGKILL)
    wait_until(lambda: up.log().count("starting again") >= 4, "some restarts")
    assert "does not answer" in up.inspan("status", status=69).stderr
    up.down()
    assert_nothing_left(sandbox)


def test_up_after_everything_was_killed(sandbox, cluster):
    up = cluster(2)
    os.kill(supervisor_of(up), signal.SIGKILL)
    procfs.kill_all(sandbox.processes)
    assert up.inspan("up", "--json").json()["started"]
    up.down()
    assert_nothing_left(sandbox)


# Several hosts


def hosts_of(status):
    return sorted(worker["host"] for worker in status["workers"])


def test_ranks_are_spread_by_host(cluster, bed):
    up = cluster(5, bed.hosts, ["--no-workers"])
    assert hosts_of(up.status()) == ["h1", "h2", "h2", "h3"]
    assert "OMPI_MCA_btl" not in environment_of(up.status()["broker"]["pid"])
    assert "already up" in up.inspan("up", "--hosts", "h3,h2,h1").stdout


def test_a_host_that_is_down_fails_the_start(sandbox, bed):
    bed.kill("h3")
    assert "h3" in sandbox.run("inspan", "up", "--hosts", "h1,h2,h3", status=69).stderr


@pytest.mark.parametrize("fault", ["kill", "cut"])
def test_a_restart_leaves_out_the_brokers_lost_host(sandbox, bed, fault):
    up = Cluster(sandbox, host="h1")
    agent = {"OMPI_MCA_plm_rsh_agent": None, "PRTE_MCA_plm_ssh_agent": None}
    words = ["--mca", "plm_rsh_agent", bed.ssh]
    up.up(hosts=["h2", "h3"], options=[*QUICK, "--", *words], env=agent)
    before = up.status()
    assert before["broker"]["host"] == "h2"
    getattr(bed, fault)("h2")
    assert hosts_of(wait_for_restart(up, before)) == ["h3"]
    up.down()


def test_down_from_another_host(sandbox, cluster, bed):
    up = cluster(hosts=["h1", "h2"])
    up.inspan("down", host="h3")
    wait_until(lambda: not sandbox.processes(), "the cluster's end")
    assert "starting again" not in up.log()


def test_a_dead_hosts_directory_is_taken_over_only_when_the_user_says_so(cluster, bed):
    up = cluster(hosts=["h1"])
    bed.kill("h1")
    assert "--take-over" in up.inspan("up", host="h2", status=69).stderr
    assert up.inspan("up", "--take-over", "--json", host="h2").json()["broker"]["host"] == "h2"
    up.inspan("down", host="h2")


# Looking


def test_looking_finds_the_cluster_that_is_up_or_lists_them(sandbox, cluster):
    unnamed = {"INSPAN_DIR": None}
    first = cluster(dir=sandbox.root / "first")
    found = sandbox.run("inspan", "status", "--json", env=unnamed).json()
    assert found["broker"]["dir"] == str(first.dir)
    sandbox.run("inspan", "status", status=69)
    sandbox.run("inspan", "down", env=unnamed, status=69)

    second = cluster(dir=sandbox.root / "second")
    listed = sandbox.run("inspan", "workers", "--json", env=unnamed).json()["clusters"]
    assert [entry["dir"] for entry in listed] == [str(first.dir), str(second.dir)]
    assert str(second.dir) in sandbox.run("inspan", "topo", env=unnamed).stdout


def test_workers_and_topo(cluster):
    machine = {"HWLOC_SYNTHETIC": "pack:1 l3:3 core:8 pu:1"}
    up = cluster(9, options=["--no-workers"], env=machine)
    assert up.inspan("workers").stdout.startswith("1 node, 24 cores\n")
    assert len(up.inspan("workers", "--json").json()["workers"]) == 8
    caches = up.inspan("topo", "--level", "L3", "--json").json()["groups"]
    assert [group["cores"] for group in caches] == [8, 8, 8]
    assert len({member["rank"] for group in caches for member in group["members"]}) == 8
    assert len(up.inspan("topo", "--level", "l3").stdout.splitlines()) == 1 + 3
    assert ["l3", "3", "8", "each"] in map(str.split, up.inspan("topo").stdout.splitlines())


def test_status_shows_jobs_and_users_text_stays_text(sandbox, cluster, tree):
    up = cluster(dir=sandbox.root / "a\x1b[2Jb")
    sandbox.run(tree.program("stream"), "--count", 7, "--total", 7, "--dir", up.dir)
    up.wait_for_job(lambda job: job["state"] == "done", "the job's end")
    text = up.inspan("status").stdout
    assert "7/7" in text and "a\\x1b[2Jb" in text
    assert "\x1b" not in text + up.inspan("up").stdout + up.inspan("status", "--json").stdout
