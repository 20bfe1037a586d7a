"""Batch scripts under a stand-in for PBS: its variables, a node file, and a `qstat -f` that answers
in the long format of OpenPBS's manual. mpirun reaches the bed's hosts as it would without TM."""

import os
import shutil
import signal
import time

import pytest

from support import procfs
from support.cluster import Cluster, machine
from support.waiting import wait_until

JOB = "42.server"


class Pbs:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.folder = sandbox.work / "pbs"
        self.folder.mkdir()
        (self.folder / "qstat").write_text(
            f'#!/bin/sh\n[ "$1" = -f ] || exit 2\ncat "{self.folder}/$2" 2>/dev/null ||\n'
            '{ echo "qstat: Unknown Job Id $2" >&2; exit 153; }\n'
        )
        (self.folder / "qstat").chmod(0o755)

    def describe(self, job=JOB, **attributes):
        """Folds long values as qstat does. Two underscores in a name stand for a dot."""
        text = f"Job Id: {job}\n"
        for name, value in ({"Job_Name": "test", "job_state": "R"} | attributes).items():
            line = f"    {name.replace('__', '.')} = {value}"
            text += "\n\t".join(line[at : at + 78] for at in range(0, len(line), 78)) + "\n"
        (self.folder / job).write_text(text + "\n")

    def env(self, nodes, job=JOB, **variables):
        """Of a script. Like the real one, the node file is not on the other hosts."""
        path = f"/run/{job}" if self.sandbox.bed else f"{self.folder}/{job}.nodes"
        listed = "".join(f"{node}\n" for node in nodes)
        host = nodes[0] if self.sandbox.bed else None
        self.sandbox.run("tee", path, input=listed, host=host)
        return {
            "PATH": f"{self.folder}:{self.sandbox.env['PATH']}",
            "PBS_JOBID": job,
            "PBS_NODEFILE": path,
            "PBS_ENVIRONMENT": "PBS_BATCH",
            "INSPAN_DIR": None,
            "INSPAN_LOCAL": None,
            **machine(8),
            **variables,
        }


@pytest.fixture
def pbs(sandbox):
    return Pbs(sandbox)


@pytest.fixture
def hosts(bed):
    for host in bed.hosts:
        bed.set_env(host, **machine(8))


def status_in(sandbox, env):
    status = sandbox.run("inspan", "up", "--json", env=env).json()
    sandbox.run("inspan", "down", env=env)
    return status


def cores(status):
    return sorted((worker["host"], worker["cores"]) for worker in status["workers"])


def test_each_host_gets_the_cpus_of_its_chunks(sandbox, bed, hosts, pbs):
    others = "".join(f"+h2/{slot}" for slot in range(1, 5))
    pbs.describe(exec_host=f"h1/0*2+h3/{'0' * 45}*3{others}+h2/5*2")
    env = pbs.env(["h1", "h3", "h2", "h2"], NCPUS="2")
    assert cores(status_in(sandbox, env)) == [("h1", 2), ("h2", 6), ("h3", 3)]
    assert sorted(path.name for path in (sandbox.root / JOB).glob("*nodes")) == []


@pytest.mark.parametrize(("variable", "each"), [("PBS_NUM_PPN", 1), ("NCPUS", 2)])
def test_the_node_file_serves_without_qstat(sandbox, bed, hosts, pbs, variable, each):
    env = pbs.env(["h1", "h1", "h2", "h2", "h2"], **{variable: "2"})
    assert cores(status_in(sandbox, env)) == [("h1", 2 * each), ("h2", 3 * each)]


def test_one_node_needs_no_launcher_whatever_pbs_calls_it(sandbox, pbs):
    env = pbs.env([f"{os.uname().nodename}.ib.example"], NCPUS="3", INSPAN_MPIRUN="/bin/false")
    assert [count for _, count in cores(status_in(sandbox, env))] == [3]


@pytest.mark.parametrize(
    ("used", "started_s_ago", "left_s"),
    [
        ("00:10:00", 660, 2940),
        (None, 20, 3580),
        ("00:10:00", 86400, 2880),
        ("00:10:00", None, 3000),
    ],
    ids=["stale", "just started", "suspended", "no start"],
)
def test_the_time_limit(sandbox, pbs, used, started_s_ago, left_s):
    known = {"Resource_List__walltime": "01:00:00"}
    if used:
        known["resources_used__walltime"] = used
    if started_s_ago:
        known["stime"] = time.asctime(time.gmtime(time.time() - started_s_ago))
    pbs.describe(**known)
    status = status_in(sandbox, pbs.env([os.uname().nodename], TZ="UTC"))
    assert left_s - 50 < status["broker"]["left_s"] <= left_s - 30


def test_no_time_limit(sandbox, pbs):
    pbs.describe(resources_used__walltime="00:10:00")
    assert status_in(sandbox, pbs.env([os.uname().nodename]))["broker"]["left_s"] is None


@pytest.mark.slow
def test_a_second_job_resumes_one_that_ran_out_of_time(sandbox, bed, hosts, pbs):
    script = "echo {} >>started; [ {} -le 4 ] || until [ -e go ]; do sleep 0.1; done; echo {}"
    run = ["inspan", "run", "--name", "sweep", "--array", "1-6", "--shell", "--", script]
    pbs.describe(Resource_List__walltime="00:00:11")
    sandbox.run(*run, env=pbs.env(["h1", "h2"]), status=75)
    (sandbox.work / "go").touch()
    second = sandbox.run(*run, env=pbs.env(["h3"], job="43.server"), host="h3")
    assert second.stdout.split() == list("123456")
    assert sorted((sandbox.work / "started").read_text().split()) == list("12345566")


def test_a_rerun_takes_over_the_directory_from_another_node(sandbox, bed, hosts, pbs):
    pbs.describe(run_count=1)
    sandbox.run("inspan", "up", env=pbs.env(["h2"]), host="h2")
    bed.kill("h2")
    pbs.describe(run_count=2)
    assert cores(status_in(sandbox, pbs.env(["h1"]))) == [("h1", 1)]


def test_a_cluster_ends_with_its_script(sandbox, pbs):
    """PBS finds a job's processes by their session, which the supervisor leaves."""
    shutil.copy("/bin/sh", sandbox.work / "pbs_mom")
    script = "sh -c 'inspan up; until [ -e go ]; do sleep 0.1; done'; sleep 600"
    mom = sandbox.spawn("./pbs_mom", "-c", script, env=pbs.env([os.uname().nodename]))
    mom.wait_for_output("is up")
    assert Cluster(sandbox, sandbox.root / JOB).status_if_up()
    (sandbox.work / "go").touch()
    wait_until(lambda: not sandbox.processes("inspand"), "the cluster to end")
    assert procfs.is_alive(mom.pid)
    os.killpg(mom.pid, signal.SIGKILL)


def test_a_bad_node_file_is_named(sandbox, pbs):
    env = pbs.env(["a", "b; c"])
    assert ".nodes:2:" in sandbox.run("inspan", "up", env=env, status=2).stderr
    env["PBS_NODEFILE"] = str(sandbox.work / "none")
    assert "--launcher none" in sandbox.run("inspan", "up", env=env, status=2).stderr
    sandbox.run("inspan", "up", "--launcher", "none", env=env)
    sandbox.run("inspan", "down", env=env)
