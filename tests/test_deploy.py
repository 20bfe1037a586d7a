"""The files of deploy/, as they are."""

import re
import shlex
import shutil
import signal

import pytest

from support.cluster import Cluster, machine
from support.tree import SOURCE

DEPLOY = SOURCE / "deploy"
NUMBERS = [str(n) for n in range(1, 101)]


def write_simulate(sandbox, first=""):
    """It prints its number, host, variant and GPUs."""
    path = sandbox.work / "simulate"
    words = '"$1" "$(hostname)" "$INSPAN_VARIANT" "gpus=$CUDA_VISIBLE_DEVICES"'
    path.write_text(f"#!/bin/sh\n{first}\necho {words}\n")
    path.chmod(0o755)


def meet(hosts):
    """A line with which no package ends before one has started on each host."""
    return f'touch "on-$(hostname)"; until [ "$(ls on-* | wc -l)" -ge {hosts} ]; do sleep 0.1; done'


def submit(slurm, name):
    return slurm.sbatch((DEPLOY / "slurm" / f"{name}.sbatch").read_text())


def rows_of(output):
    rows = [line.split() for line in output.splitlines() if "gpus=" in line]
    assert [row[0] for row in rows] == NUMBERS
    return rows


def test_the_plain_script_uses_both_nodes(sandbox, slurm):
    write_simulate(sandbox, meet(2))
    assert len({row[1] for row in rows_of(submit(slurm, "plain").wait().output)}) == 2


@pytest.mark.slow
def test_the_gpu_script_gives_each_package_one_gpu(sandbox, slurm):
    write_simulate(sandbox, meet(2))
    places = {(row[1], row[3]) for row in rows_of(submit(slurm, "gpu").wait().output)}
    assert places == {(host, f"gpus={gpu}") for host in ("h2", "h3") for gpu in (0, 1)}


@pytest.mark.slow
def test_the_heterogeneous_script_uses_cores_and_gpus(sandbox, slurm):
    write_simulate(sandbox, meet(2))
    rows = rows_of(submit(slurm, "heterogeneous").wait().output)
    assert {(row[2], row[3] != "gpus=") for row in rows} == {("0", False), ("1", True)}


@pytest.mark.slow
def test_the_requeueing_script_resumes(sandbox, slurm):
    hold = '[ "$1" -le 50 ] || until [ -e gate ]; do sleep 0.2; done'
    write_simulate(sandbox, f'echo "$1" >>started; {hold}')
    job = submit(slurm, "requeue")
    cluster = Cluster(sandbox, job.dir)
    cluster.wait_for_job(lambda job: job["done"] == 50, "half of the packages")
    cluster.down()
    (sandbox.work / "gate").touch()
    assert job.wait(timeout_s=120).field("Restarts") == "1"
    rows_of((sandbox.work / "results.txt").read_text())
    started = (sandbox.work / "started").read_text().split()
    assert sorted(n for n in started if int(n) <= 50) == sorted(NUMBERS[:50])


def test_the_pbs_script_runs_in_a_job_of_one_node(sandbox):
    write_simulate(sandbox)
    nodes = sandbox.tmp / "nodes"
    nodes.write_text(sandbox.run("hostname").stdout)
    env = {"PBS_JOBID": "1.server", "PBS_NODEFILE": str(nodes), "PBS_O_WORKDIR": str(sandbox.work)}
    env |= {"NCPUS": "2", "INSPAN_DIR": None, "INSPAN_LOCAL": None, **machine(cores=2)}
    sandbox.run("bash", DEPLOY / "pbs/plain.pbs", env=env, cwd=sandbox.home)
    rows_of((sandbox.work / "results.txt").read_text())


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(sandbox):
    env = {"XDG_RUNTIME_DIR": str(sandbox.tmp)}
    verified = sandbox.run(
        "systemd-analyze", "--user", "verify", DEPLOY / "inspan.service", env=env
    )
    assert "inspan.service" not in verified.stderr


def test_the_units_command_starts_a_broker_and_stops_on_sigterm(sandbox):
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", (DEPLOY / "inspan.service").read_text()))
    service = sandbox.spawn(*shlex.split(unit["ExecStart"]))
    service.wait_for_output("is up")
    assert Cluster(sandbox).status()["workers"] == []
    service.signal(signal.SIGTERM)
    service.wait(int(unit["SuccessExitStatus"]))
    sandbox.wait_until_empty()


@pytest.mark.unsanitized
@pytest.mark.skipif(not shutil.which("modulecmd"), reason="needs environment-modules")
def test_the_module_is_enough_to_build_and_run(sandbox, tree):
    prefix = sandbox.work / "prefix"
    shutil.copytree(tree.prefix, prefix, symlinks=True)
    (prefix / "share/modulefiles").mkdir(parents=True)
    shutil.copy(DEPLOY / "modulefile", prefix / "share/modulefiles/inspan")
    script = """
        eval "$(modulecmd sh load inspan)"
        command -v inspan
        cc "$0" $(pkg-config --cflags --libs inspan) && ./a.out
    """
    env = {"PATH": "/usr/bin:/bin", "MODULEPATH": str(prefix / "share/modulefiles")}
    output = sandbox.run("sh", "-ec", script, SOURCE / "examples/sum.c", env=env).stdout
    assert output.split() == [str(prefix / "bin/inspan"), str(sum(n * n for n in range(10**6)))]
