"""Batch scripts on a real Slurm of three nodes: support/slurm.py describes it."""

import json
import os
import signal

import pytest

from support import procfs
from support.cluster import Cluster
from support.waiting import wait_until

LAUNCHERS = pytest.mark.parametrize("launcher", ["mpirun", "srun"])
ALL_NODES = ["--nodes=3", "--ntasks-per-node=2"]
AWAY_FROM_LOGIN = ["--nodes=2", "--exclude=h1"]

# Returns once $1 packages are running, so that each has a lane of its own.
MEET = 'touch met/$INSPAN_INDEX; until [ "$(ls met | wc -l)" -ge $1 ]; do sleep 0.05; done'


def program(sandbox, text):
    (sandbox.work / "met").mkdir()
    (sandbox.work / "program").write_text(f"#!/bin/sh\n{text}\n")
    (sandbox.work / "program").chmod(0o755)


def lines(sandbox, name):
    path = sandbox.work / name
    return path.read_text().splitlines() if path.exists() else []


def shares(status):
    """The cores and GPUs of each worker that is up."""
    up = [worker for worker in status["workers"] if worker["state"] == "up"]
    return sorted((worker["host"], worker["cores"], worker["gpus"]) for worker in up)


def status_in(slurm, *options, up="", env=None):
    """Of the cluster that `inspan up` starts in such a job; with the log."""
    job = slurm.sbatch(f"inspan up --json {up} >status && inspan down", *options, env=env).wait()
    status = json.loads((slurm.sandbox.work / "status").read_text())
    return status | {"log": (job.dir / "log").read_text()}


def hold(slurm, *options, up="", env=None):
    """A job that keeps its cluster, and that cluster as the login node sees it."""
    job = slurm.sbatch(f"inspan up --foreground {up}", *options, env=env)
    job.wait_for_output("is up")
    return job, Cluster(slurm.sandbox, job.dir)


# ---- One line in a script ----


@LAUNCHERS
def test_a_sweep_runs_on_every_core_of_every_node(sandbox, slurm, launcher):
    program(sandbox, f"{MEET}; echo $2 $3 $(hostname)")
    script = "inspan run --sweep a=1,2,3 --sweep b=x,y -- ./program 6 {a} {b} >out"
    job = slurm.sbatch(script, *ALL_NODES, env={"INSPAN_LAUNCHER": launcher}).wait()
    rows = [line.split() for line in lines(sandbox, "out")]
    assert sorted(row[:2] for row in rows) == [[a, b] for a in "123" for b in "xy"]
    assert sorted(row[2] for row in rows) == ["h1", "h1", "h2", "h2", "h3", "h3"]
    assert job.output == ""


@LAUNCHERS
def test_coexpress_gives_what_it_gives_on_one_machine(sandbox, slurm, tree, launcher):
    matrix = sandbox.run(tree.coexpress.with_name("coexpress-matrix"), 200, 60, 1).stdout
    (sandbox.work / "matrix.tsv").write_text(matrix)
    script = f"{tree.coexpress} matrix.tsv >edges"
    slurm.sbatch(script, *ALL_NODES, env={"INSPAN_LAUNCHER": launcher}).wait()
    expected = sandbox.run(tree.coexpress, "matrix.tsv").stdout.splitlines()
    assert len(expected) > 1
    assert lines(sandbox, "edges") == expected


@LAUNCHERS
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-N3 -n7", [("h1", 4, 0), ("h2", 2, 0), ("h3", 1, 0)]),
        ("-N2 -n4 -c2 --gpus-per-task=1", [("h2", 4, 2), ("h3", 4, 2)]),
        ("-N2 -n3 -c2 --gpus-per-task=1", [("h2", 4, 2), ("h3", 2, 1)]),
        pytest.param(
            "-N2 --gpus=3 --mem=700", [("h2", 1, 2), ("h3", 1, 1)], marks=pytest.mark.slow
        ),
    ],
)
def test_one_rank_a_node_has_all_of_its_share(slurm, launcher, options, expected):
    assert shares(status_in(slurm, *options.split(), up=f"--launcher {launcher}")) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "up", "expected"),
    [
        ("-N3 --exclusive", "", [("h1", 4, 0), ("h2", 4, 2), ("h3", 4, 2)]),
        ("-wh2 -n3", "", [("h2", 3, 0)]),
        ("-wh2 -n2", "--ranks 3", [("h2", 1, 0), ("h2", 1, 0)]),
        ("-N3", "--launcher none", [("h1", 1, 0)]),
        ("-N3", "--ranks 2", [("h1", 1, 0), ("h2", 1, 0)]),
        ("-N2 -c2", "--launcher srun --ranks 4", [("h1", 2, 0), ("h2", 1, 0), ("h2", 1, 0)]),
    ],
)
def test_other_shapes(slurm, options, up, expected):
    assert shares(status_in(slurm, *options.split(), up=up)) == expected


@LAUNCHERS
def test_each_package_sees_only_its_own_gpu(sandbox, slurm, launcher):
    program(sandbox, f"{MEET}; echo $(hostname) $CUDA_VISIBLE_DEVICES")
    script = "inspan run --array 1-4 --gpus 1 -- ./program 4 {} >out"
    slurm.sbatch(script, "-N2", "-c2", "--gres=gpu:2", env={"INSPAN_LAUNCHER": launcher}).wait()
    assert sorted(lines(sandbox, "out")) == ["h2 0", "h2 1", "h3 0", "h3 1"]


@LAUNCHERS
def test_a_heterogeneous_job_is_one_cluster(slurm, launcher):
    options = ["-wh1", "-n3", ":", "-N2", "-c2", "--gres=gpu:1"]
    status = status_in(slurm, *options, up=f"--launcher {launcher}")
    assert shares(status) == [("h1", 3, 0), ("h2", 2, 1), ("h3", 2, 1)]


def test_the_gpus_of_the_scripts_node_are_not_seen_on_others(slurm):
    """These nodes are also out of order, which Slurm 22.05's PMIx plugin cannot bear."""
    options = ["-wh2", "--gres=gpu:2", ":", "-wh1"]
    assert shares(status_in(slurm, *options)) == [("h1", 1, 0), ("h2", 1, 2)]


def test_srun_serves_where_mpirun_does_not(slurm):
    status = status_in(slurm, "-N2", env={"INSPAN_MPIRUN": "/bin/false"})
    assert len(shares(status)) == 2
    assert "trying srun" in status["log"]
    broken = {"INSPAN_MPIRUN": "/bin/false", "INSPAN_SRUN": "/bin/false"}
    assert "neither mpirun nor srun" in slurm.sbatch("inspan up", "-N2", env=broken).wait(69).output


def test_salloc_computes_nothing_on_the_login_node(sandbox, slurm):
    words = ["inspan", "run", "--", "hostname"]
    assert slurm.run("salloc", "-wh2", *words, env={"INSPAN_DIR": None}) == "h2\n"
    assert "--local" in sandbox.run(*words, env={"INSPAN_LOCAL": None}, status=2).stderr


def test_srun_by_hand_knows_its_time_limit(sandbox, slurm):
    job = slurm.sbatch("srun --mpi=pmix inspand", *AWAY_FROM_LOGIN, "--time=10")
    up = Cluster(sandbox, job.dir)
    status = up.wait_for(bool, "the broker")
    assert len(shares(status)) == 2
    assert 450 < status["broker"]["left_s"] <= 570
    up.down()
    job.wait()


def test_separate_one_rank_jobs_are_an_error(sandbox):
    env = {"PMI_SIZE": "3", "OMPI_MCA_ess_singleton_isolated": "1"}
    assert "--mpi=pmix" in sandbox.run("inspand", env=env, status=1).stderr
    assert not (sandbox.dir / "address").exists()


def test_srun_without_pmix_names_the_fix(slurm):
    job = slurm.sbatch("srun --mpi=none inspand", "-N2").wait(None)
    assert "--mpi=pmix" in job.output
    assert not (job.dir / "address").exists()


def test_many_jobs_from_one_folder(sandbox, slurm):
    program(sandbox, f"INSPAN_INDEX=$2; {MEET}; echo $2")
    script = 'inspan run --name "n$N" --array 1-3 -- ./program 4 "$N" {} >"out$N"'
    for job in [slurm.sbatch(script, "-N2", env={"N": str(n)}) for n in range(4)]:
        job.wait()
    assert [lines(sandbox, f"out{n}") for n in range(4)] == [[str(n)] * 3 for n in range(4)]


def test_the_login_node_sees_a_job_of_one_node(sandbox, slurm):
    program(sandbox, MEET)
    job = slurm.sbatch("inspan run --name seen -- ./program 2", "-wh3")
    wait_until((sandbox.work / "met/0").exists, "the package to start")
    assert "running" in slurm.run("inspan", "status", "seen", env={"INSPAN_DIR": None})
    (sandbox.work / "met/1").touch()
    job.wait()


def test_a_cluster_ends_with_its_script(sandbox, slurm):
    slurm.sbatch("inspan up", "-wh2").wait()
    wait_until(lambda: not sandbox.processes("inspand"), "the cluster to end")


@LAUNCHERS
@pytest.mark.parametrize("shape", ["-N3", pytest.param("-wh1 : -wh3", marks=pytest.mark.slow)])
def test_a_job_leaves_no_files_on_its_nodes(sandbox, slurm, bed, launcher, shape):
    def files():
        return [bed.run(host, ["ls", "-A", "/tmp", "/dev/shm"]) for host in bed.hosts]

    before = files()
    script = "inspan run --array 1-9 -- true"
    slurm.sbatch(script, *shape.split(), env={"INSPAN_LAUNCHER": launcher}).wait()
    wait_until(lambda: not any(map(sandbox.processes, ["inspan", "slurmstepd"])), "the job to go")
    assert files() == before


@LAUNCHERS
def test_an_ordinary_user_with_no_ssh_and_a_read_only_home(sandbox, slurm, tree, launcher):
    for folder in (sandbox.home.parent, sandbox.work):
        folder.chmod(0o777)
    if slurm.sandbox.run(*slurm.become("nobody"), "inspan", "--version", status=None).returncode:
        pytest.skip("other users cannot reach this build")
    program(sandbox, f"{MEET}; echo $(id -un) $(hostname)")
    (sandbox.work / "met").chmod(0o777)
    env = {"INSPAN_ROOT": None, "OMPI_MCA_plm_rsh_agent": "/bin/false", "INSPAN_LAUNCHER": launcher}
    script = "inspan run --name mine --array 1-3 -- ./program 3 {} >out"
    slurm.sbatch(script, "-N3", env=env | {"PRTE_MCA_plm_ssh_agent": None}, user="nobody").wait()
    assert sorted(lines(sandbox, "out")) == ["nobody h1", "nobody h2", "nobody h3"]
    assert not list(sandbox.home.iterdir())


# ---- Lost nodes ----


@pytest.mark.slow
@LAUNCHERS
def test_a_lost_node_costs_only_its_cores(sandbox, slurm, bed, stream, launcher):
    job, up = hold(slurm, "-N3", "--no-kill", up=f"--silence 3s --launcher {launcher}")
    env = {"INSPAN_DIR": str(job.dir)}
    client = stream.spawn("work,log=ran,await=go", count=30, env=env)
    stream.wait_for_log("ran", 3)
    bed.kill("h3")
    wait_until(lambda: slurm.node_states()[2].startswith("down"), "Slurm to notice")
    stream.release("go")
    client.wait()

    broker = up.wait_for(bool, "a broker")["broker"]["pid"]
    os.kill(broker, signal.SIGKILL)
    status = up.wait_for(lambda status: status["broker"]["pid"] != broker, "another broker")
    assert shares(status) == [("h1", 1, 0), ("h2", 1, 0)]
    stream.run(count=1000, env=env)


@pytest.mark.slow
@LAUNCHERS
def test_a_heterogeneous_job_is_restarted_whole(slurm, launcher):
    _, up = hold(slurm, "-wh1", ":", "-wh3", "--gres=gpu:1", up=f"--launcher {launcher}")
    broker = up.status()["broker"]["pid"]
    os.kill(broker, signal.SIGKILL)
    status = up.wait_for(lambda status: status["broker"]["pid"] != broker, "another broker")
    assert shares(status) == [("h1", 1, 0), ("h3", 1, 1)]


# ---- Time limits ----

# The first six packages are quick. The others last until a second run lets them go.
RESUMABLE = 'echo $1 >>started; [ $1 -le 6 ] || until [ -e go ]; do sleep 0.1; done; echo "$1"'
RUN_RESUMABLE = "inspan run --name sweep --array 1-10 -- ./program {} >out"


def ends_in(seconds):
    """As Slurm 23.02 and later state a limit. Work stops 5 s before it."""
    return f"export SLURM_JOB_END_TIME=$(($(date +%s) + {seconds}))"


def assert_resumed(sandbox):
    assert lines(sandbox, "out") == [str(n) for n in range(1, 11)]
    started = lines(sandbox, "started")
    assert [started.count(str(n)) for n in range(1, 8)] == [1] * 6 + [2]


@pytest.mark.parametrize(
    ("limit", "script"),
    [
        pytest.param("1", "", marks=pytest.mark.slow, id="real"),
        pytest.param("9", ends_in(11), id="stated"),
    ],
)
def test_a_fresh_job_resumes_one_that_ran_out_of_time(sandbox, slurm, limit, script):
    program(sandbox, RESUMABLE)
    slurm.sbatch(f"{script}\n{RUN_RESUMABLE}", "-N2", f"--time={limit}").wait(75, 120)
    (sandbox.work / "go").touch()
    slurm.sbatch(RUN_RESUMABLE, "-wh3").wait()
    assert_resumed(sandbox)


def test_a_users_filters_for_squeue_do_not_hide_the_limit(slurm):
    status = status_in(slurm, "--time=10", env={"SQUEUE_STATES": "PENDING"})
    assert 450 < status["broker"]["left_s"] <= 570


@pytest.mark.slow
def test_no_package_starts_that_is_stated_to_outlast_the_job(sandbox, slurm):
    """The first ends with less than its stated time left."""
    program(sandbox, 'echo $1 >>started; until [ "$(date +%s)" -ge $TURN ]; do sleep 0.2; done')
    run = "inspan run --name timed --time 10m --array 1-3 -- ./program {}"
    slurm.sbatch(f"{ends_in(640)}; export TURN=$(($(date +%s) + 12)); {run}").wait(75)
    assert lines(sandbox, "started") == ["1"]
    slurm.sbatch(f"TURN=0 {run}").wait()
    assert lines(sandbox, "started") == ["1", "2", "3"]


def test_only_a_package_that_a_rerun_has_time_for_asks_for_one(slurm):
    run = "inspan run --time 5m -- true"
    slurm.sbatch(f"{ends_in(100)}; {run}", "--time=60").wait(75)
    slurm.sbatch(run, "--time=4").wait(2)


@pytest.mark.slow
def test_no_package_starts_that_is_measured_to_outlast_the_job(sandbox, slurm):
    """Work ends 5 s before the job does: after the first package, and before a second would."""
    program(sandbox, "echo $1 >>started; sleep 12")
    slurm.sbatch(f"{ends_in(25)}; inspan run --limit 1 --array 1-3 -- ./program {{}}").wait(75)
    assert lines(sandbox, "started") == ["1"]


def release(slurm, job):
    """Lets the second run finish. Slurm holds that back until the old credentials expire."""
    wait_until(lambda: job.field("Restarts") == "1", "the requeue", 120)
    (slurm.sandbox.work / "go").touch()
    return job.wait()


@pytest.mark.slow
def test_a_job_requeues_itself_at_its_limit(sandbox, slurm):
    program(sandbox, RESUMABLE)
    script = f"{RUN_RESUMABLE}\n[ $? != 75 ] || scontrol requeue $SLURM_JOB_ID"
    release(slurm, slurm.sbatch(script, "-N2", "--time=1", "--requeue"))
    assert_resumed(sandbox)


@pytest.mark.slow
def test_a_requeued_job_takes_over_what_it_left_on_another_node(sandbox, slurm, bed):
    program(sandbox, RESUMABLE)
    job = slurm.sbatch(RUN_RESUMABLE, *AWAY_FROM_LOGIN, "--requeue")
    Cluster(sandbox, job.dir).wait_for_job(lambda job: job["done"] == 6, "six packages")
    wait_until(lambda: "7" in lines(sandbox, "started"), "the seventh package")
    for pid in sandbox.processes("inspan") + sandbox.processes("inspand"):
        os.kill(pid, signal.SIGSTOP)
    slurm.run("scontrol", "requeuehold", job.id)
    procfs.kill_all(lambda: sandbox.processes("inspan") + sandbox.processes("inspand"))
    assert list(job.dir.glob("broker.claim.*"))
    wait_until(lambda: job.field("JobState") == "PENDING", "the requeue")
    slurm.run("scontrol", "update", f"job={job.id}", "ExcNodeList=h2")
    slurm.run("scontrol", "release", job.id)
    assert release(slurm, job).field("BatchHost") == "h1"
    assert_resumed(sandbox)


def test_a_package_is_warned_and_the_foreground_exits_75(sandbox, slurm):
    program(sandbox, "trap 'echo saved >checkpoint' USR1; while :; do sleep 0.1; done")
    script = f"""{ends_in(12)}
        inspan up --foreground --silence 2s &
        until inspan status >/dev/null 2>&1; do sleep 0.1; done
        inspan run --warn USR1@2s -- ./program; echo "run: $?"
        wait $!; echo "up: $?"
        inspan up"""
    job = slurm.sbatch(script, "-N2").wait(75)
    assert "run: 75" in job.output
    assert "up: 75" in job.output
    assert lines(sandbox, "checkpoint") == ["saved"]
