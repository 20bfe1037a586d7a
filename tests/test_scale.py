"""`inspan scale`, against a stand-in for PBS whose jobs the test starts, and on a real Slurm."""

import os
import signal
from pathlib import Path

import pytest

from support import procfs
from support.cluster import Cluster, machine
from support.slurm import CORES
from support.waiting import wait_until

GATED = ("--shell", "--", "until [ -e gate ]; do sleep 0.2; done; echo {}")


class Pbs:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.folder = sandbox.work / "pbs"
        self.folder.mkdir()
        (self.folder / "calls").touch()
        for name in ("qsub", "qstat", "qdel"):
            (self.folder / name).symlink_to(Path(__file__).parent / "support/pbs_commands")
        sandbox.env |= {
            "PBS_JOBS": str(self.folder),
            "PATH": f"{self.folder}:{sandbox.env['PATH']}",
        }

    def scale(self, *words, idle="500ms"):
        options = "--scheduler", "pbs", "--poll", "100ms", "--idle", idle
        scaler = self.sandbox.spawn("inspan", "scale", *options, *words)
        scaler.wait_for_output("scaling the cluster")
        return scaler

    def jobs(self, state):
        paths = sorted(self.folder.glob("*.state"), key=lambda path: int(path.name.split(".")[0]))
        return [path.stem for path in paths if path.read_text().split()[-1:] == [state]]

    def queued(self, count):
        wait_until(lambda: len(self.jobs("Q")) == count, f"{count} queued jobs")
        return self.jobs("Q")

    def calls(self, command):
        lines = (self.folder / "calls").read_text().splitlines()
        return [line.split()[1:] for line in lines if line.startswith(command)]

    def let_it_poll(self):
        """Needs a job that has not joined."""
        before = len(self.calls("qstat"))
        wait_until(lambda: len(self.calls("qstat")) >= before + 3, "three polls")

    def start(self, id, **env):
        """Runs the job's script on a machine of two cores."""
        wrapper = 'echo R >>"$0.state"; sh "$0.script"; echo F >>"$0.state"'
        env |= {"PBS_JOBID": id, "INSPAN_DIR": None, **machine(cores=2)}
        return self.sandbox.spawn("sh", "-c", wrapper, self.folder / id, env=env)

    def refuse(self, command, text):
        (self.folder / f"{command}.error").write_text(text)

    def mend(self, command):
        (self.folder / f"{command}.error").unlink()


@pytest.fixture
def pbs(sandbox):
    yield Pbs(sandbox)
    sandbox.run("inspan", "down", status=None)


@pytest.fixture
def broker(cluster):
    """It lets idle islands go within a quarter of a second of their time."""
    return cluster(options=["--no-workers", "--listen", "--silence", "2s"])


def sweep(sandbox, count, *options):
    return sandbox.spawn("inspan", "run", "--array", f"1-{count}", *options, *GATED)


def finish(sandbox, job, count):
    (sandbox.work / "gate").touch()
    assert job.wait().stdout.split() == [str(n) for n in range(1, count + 1)]


def end(scaler):
    scaler.signal(signal.SIGTERM)
    return scaler.wait(128 + signal.SIGTERM)


def test_from_nothing_to_done_and_back(sandbox, pbs, broker):
    (pbs.folder / "99.server.state").write_text("H\n")
    scaler = pbs.scale("--max", 3, "--", "-l", "select=1:ncpus=2")
    job = sweep(sandbox, 40)
    [first] = pbs.queued(1)
    pbs.let_it_poll()
    assert len(pbs.calls("qsub")) == 1
    assert pbs.calls("qsub")[0][-2:] == ["-l", "select=1:ncpus=2"]
    assert scaler.stderr.count("queued: Not Running: Insufficient") == 1

    pbs.start(first)
    wait_until(lambda: len(pbs.calls("qsub")) == 3, "two more submissions")
    second, third = pbs.queued(2)
    pbs.start(second)
    broker.wait_for_job(lambda job: job["lanes"] == 4, "two allocations to work")
    pbs.let_it_poll()
    assert pbs.calls("qstat")[-1] == ["-f", third]
    finish(sandbox, job, 40)

    for id in (first, second):
        scaler.wait_for_output(f"allocation {id} has ended")
    scaler.wait_for_output(f"cancelled {third}")
    assert "warning" not in end(scaler).stderr
    assert len(pbs.calls("qsub")) == 3
    assert pbs.calls("qdel") == [[third]]
    assert not list(sandbox.dir.glob("allocation-*"))
    assert broker.status()["islands"] == []


def test_no_more_is_asked_for_than_the_job_may_use(sandbox, pbs, broker):
    pbs.scale("--max", 9)
    job = sweep(sandbox, 40, "--limit", 4)
    pbs.start(*pbs.queued(1))
    broker.wait_for_job(lambda job: job["running"] == 2, "the first allocation to work")
    pbs.queued(1)
    pbs.let_it_poll()
    assert len(pbs.calls("qsub")) == 2
    finish(sandbox, job, 40)


def test_cpu_nodes_are_asked_for_once_for_gpu_packages(sandbox, pbs, broker):
    scaler = pbs.scale("--max", 3)
    sweep(sandbox, 40, "--gpus", 1)
    pbs.start(*pbs.queued(1))
    scaler.wait_for_output("has ended")
    job = sweep(sandbox, 2)
    pbs.start(*pbs.queued(1))
    finish(sandbox, job, 2)
    scaler.wait_for_output("2.server has ended")
    assert len(pbs.calls("qsub")) == 2
    assert scaler.stderr.count("needs more cores, GPUs or memory") == 1


def test_it_starts_a_broker_and_takes_it_along_when_its_parent_ends(sandbox, pbs):
    parent = sandbox.spawn("sleep", "infinity")
    scaler = pbs.scale("--max", 1, "--parent", parent.pid, idle="1h")
    assert Cluster(sandbox).status()["workers"] == []
    job = sweep(sandbox, 4)
    queued = pbs.queued(1)
    job.signal(signal.SIGTERM)
    job.wait(128 + signal.SIGTERM)
    Cluster(sandbox).wait_for(lambda status: not status["broker"]["clients"], "the client to go")
    parent.signal(signal.SIGKILL)
    scaler.wait()
    assert pbs.calls("qdel") == [queued]
    sandbox.wait_until_empty()


def test_it_ends_with_the_cluster(sandbox, pbs, broker):
    scaler = pbs.scale("--max", 1, idle="1h")
    sweep(sandbox, 4)
    queued = pbs.queued(1)
    broker.down()
    scaler.wait()
    assert pbs.calls("qdel") == [queued]


def test_a_broker_with_workers_learns_that_more_may_come(sandbox, pbs, cluster):
    cluster(options=["--listen"], env=machine(cores=1))
    pbs.scale("--max", 1)
    job = sweep(sandbox, 2, "--cpus", 2)
    pbs.start(*pbs.queued(1))
    finish(sandbox, job, 2)


def test_it_outlives_the_broker(sandbox, pbs, broker):
    scaler = pbs.scale("--max", 2, idle="1h")
    job = sweep(sandbox, 8)
    pbs.start(*pbs.queued(1))
    broker.wait_for_job(lambda job: job["running"] == 2, "the first allocation to work")
    [second] = pbs.queued(1)
    os.kill(broker.status()["broker"]["pid"], signal.SIGKILL)
    wait_until(lambda: scaler.stderr.count("scaling the cluster") == 2, "the next broker")
    pbs.start(second)
    broker.wait_for_job(lambda job: job["lanes"] == 4, "both allocations to work")
    finish(sandbox, job, 8)
    end(scaler)
    assert len(pbs.calls("qsub")) == 2
    assert pbs.calls("qdel") == []


def test_a_first_refusal_is_bad_usage(sandbox, pbs, broker):
    pbs.refuse("qsub", "Unknown queue")
    scaler = pbs.scale("--max", 1)
    sweep(sandbox, 4)
    assert "qsub: Unknown queue" in scaler.wait(2).stderr


def test_limits_and_outages_are_waited_out(sandbox, pbs, broker):
    pbs.refuse("qsub", "would exceed queue generic's per-user limit")
    scaler = pbs.scale("--max", 2)
    sweep(sandbox, 4)
    scaler.wait_for_output("per-user limit; no submission for")
    pbs.refuse("qstat", "cannot connect to server server (errno=15010)")
    pbs.mend("qsub")
    queued = pbs.queued(1)
    pbs.let_it_poll()
    assert end(scaler).stderr.count("cannot connect") == 1
    assert pbs.jobs("F") == queued


def test_it_gives_up_on_allocations_that_keep_failing(sandbox, pbs, broker):
    scaler = pbs.scale("--max", 4)
    sweep(sandbox, 4)
    for _ in range(5):
        pbs.start(*pbs.queued(1), INSPAN_LAUNCHER="bogus").wait()
    said = scaler.wait(1).stderr
    assert "giving up after 5 failures" in said
    assert said.count("ended without joining") == said.count("bogus") == len(pbs.calls("qsub")) == 5


def test_an_allocation_that_finishes_nothing_is_a_failure(sandbox, pbs, broker):
    scaler = pbs.scale("--max", 1)
    sweep(sandbox, 4)
    pbs.start(*pbs.queued(1))
    scaler.wait_for_output("has joined")
    for pid in sandbox.processes("inspan"):
        if "join" in procfs.command_line(pid):
            os.kill(pid, signal.SIGTERM)
    scaler.wait_for_output("left without finishing a package")


def test_a_failed_cancellation_is_tried_again(sandbox, pbs, broker):
    pbs.refuse("qdel", "cannot connect to server server (errno=15010)")
    scaler = pbs.scale("--max", 1)
    job = sweep(sandbox, 4)
    [id] = pbs.queued(1)
    job.signal(signal.SIGTERM)
    scaler.wait_for_output(f"cannot cancel {id}")
    pbs.mend("qdel")
    pbs.queued(0)


def test_text_stays_text(sandbox, pbs):
    sandbox.env["INSPAN_DIR"] = str(sandbox.root / "a 'b' \"$(touch c)\" `touch d` %j \\e")
    word = "x y'; touch f"
    scaler = pbs.scale("--max", 1, "--", "-A", word)
    job = sweep(sandbox, 2)
    [id] = pbs.queued(1)
    assert (pbs.folder / f"{id}.options").read_text().split("\0")[-3:] == ["-A", word, ""]
    pbs.start(id)
    finish(sandbox, job, 2)
    end(scaler)
    assert sorted(path.name for path in sandbox.work.iterdir()) == ["gate", "pbs"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "--max N"),
        ("--max 0", "--max"),
        ("--max 1 --idle 5", "--idle"),
        ("--max 1 --poll 1ms", "100ms or more"),
        ("--max 1 --scheduler lsf", "slurm or pbs"),
        ("--max 1 --scheduler pbs -- -J1-9", "-J cannot be used"),
        ("--max 1 --scheduler pbs -- -VJ1-9", "-J cannot be used"),
    ],
)
def test_bad_usage_starts_nothing(sandbox, pbs, words, message):
    assert message in sandbox.run("inspan", "scale", *words.split(), status=2).stderr
    assert not sandbox.dir.exists()


@pytest.mark.parametrize(
    ("variable", "word", "named"),
    [
        ("", "--arr=1-99", "--array"),
        ("", "--wra", "--wrap"),
        ("", "-Oa1-99", "-a"),
        ("SBATCH_ARRAY_INX=1-99", "-N1", "$SBATCH_ARRAY_INX"),
        ("SBATCH_CLUSTERS=other", "-N1", "$SBATCH_CLUSTERS"),
        ("SBATCH_WAIT=1", "-N1", "$SBATCH_WAIT"),
    ],
)
def test_no_spelling_of_a_refused_option_reaches_sbatch(sandbox, pbs, variable, word, named):
    """An array would be more than --max; and another cluster's id is somebody else's job here."""
    (pbs.folder / "sbatch").symlink_to("/bin/true")
    words = ["env", *variable.split(), "inspan", "scale", "--max", 1, "--", "--wait-all-nodes=1"]
    assert f"{named} cannot be used" in sandbox.run(*words, word, status=2, timeout_s=10).stderr


def test_a_second_id_in_a_reply_is_not_taken_for_ours(sandbox, pbs, broker):
    """A site's wrapper may end with a number, such as the hours that an account has left."""
    (pbs.folder / "qsub").unlink()
    (pbs.folder / "qsub").write_text("#!/bin/sh\necho 7.server; echo Hours left:; echo 99\n")
    (pbs.folder / "qsub").chmod(0o755)
    scaler = pbs.scale("--max", 1)
    sweep(sandbox, 4)
    assert "no single job id" in scaler.wait(2, timeout_s=10).stderr
    assert pbs.calls("qdel") == []


@pytest.fixture
def scale_on_slurm(sandbox, slurm):
    def start(*words):
        options = ("--poll", "300ms", "--idle", "1s", *words)
        env = {"SQUEUE_PARTITION": "other", **machine(CORES)}
        scaler = sandbox.spawn("inspan", "scale", *options, env=env)
        scaler.wait_for_output("scaling the cluster")
        return scaler

    yield start
    sandbox.run("inspan", "down", status=None)


def test_on_slurm_from_nothing_to_done_and_back(sandbox, slurm, scale_on_slurm):
    other = slurm.sbatch("true", "--hold", "--job-name=inspan")
    scaler = scale_on_slurm("--max", 4, "--", "--nodes=1", "--exclusive", "--time=30")
    job = sweep(sandbox, 40)
    Cluster(sandbox).wait_for_job(lambda job: job["lanes"] == 12, "three nodes to work")
    scaler.wait_for_output("is queued: Resources")
    finish(sandbox, job, 40)
    wait_until(lambda: [job.id for job in slurm.jobs()] == [other.id], "the allocations to go")
    said = end(scaler).stderr
    assert said.count("submitted allocation") == 4
    assert "warning" not in said
    assert other.field("JobState") == "PENDING"
    assert Cluster(sandbox).status_if_up() is None


@pytest.mark.slow
def test_on_slurm_a_cancelled_allocation_is_replaced(sandbox, slurm, scale_on_slurm):
    scaler = scale_on_slurm("--max", 1, "--", "--nodes=2", "--exclusive")
    job = sweep(sandbox, 20)
    scaler.wait_for_output("has joined, with 2 workers")
    [first] = slurm.jobs()
    first.cancel()
    wait_until(lambda: scaler.stderr.count("has joined") == 2, "another allocation")
    finish(sandbox, job, 20)
    end(scaler)


@pytest.mark.slow
def test_on_slurm_a_heterogeneous_allocation_is_followed(sandbox, scale_on_slurm):
    parts = ("--nodes=1", "--exclusive", ":", "--nodes=1", "--exclusive", "--gres=gpu:2")
    scaler = scale_on_slurm("--max", 1, "--", *parts)
    job = sweep(sandbox, 4, "--gpus", 1)
    finish(sandbox, job, 4)
    scaler.wait_for_output("has ended")
    assert "warning" not in end(scaler).stderr


@pytest.mark.slow
def test_on_slurm_a_bad_option_is_reported(sandbox, scale_on_slurm):
    scaler = scale_on_slurm("--max", 1, "--", "--partition=none")
    sweep(sandbox, 4)
    assert "invalid partition" in scaler.wait(2).stderr
