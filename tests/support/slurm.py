"""A real Slurm on the bed, under a private SLURM_CONF.

    with Slurm(sandbox) as slurm:
        job = slurm.sbatch("inspan up --json", "--nodes=2")
        status = json.loads(job.wait().output)

Every host is a node of four cores; h2 and h3 have two GPUs each, which are only device files. The
controller is on h1, which also serves as the login node.
"""

import itertools
import os
import re
import shutil
import stat
from collections.abc import Mapping
from typing import Any

from .bed import SYSTEM_PATH
from .cluster import machine
from .process import Process
from .sandbox import Sandbox, Word
from .waiting import DEADLINE_S, wait_until

CORES = 4

CONFIGURATION = """
ClusterName=bed
SlurmctldHost=h1
SlurmUser=root
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=500
SlurmdParameters=config_overrides
SlurmdTimeout=10
KillWait=5
ReturnToService=2
AuthInfo=cred_expire=10
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0
GresTypes=gpu
NodeName=DEFAULT Sockets=1 CoresPerSocket={cores} ThreadsPerCore=1 RealMemory=4000
NodeName=h1
NodeName=h[2-3] Gres=gpu:2
PartitionName=all Nodes=h[1-3] Default=YES MaxTime=INFINITE State=UP
"""

ACTIVE = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")


def why_no_slurm() -> str | None:
    """What Slurm lacks, beyond a bed; or None."""
    for tool in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(tool, path=SYSTEM_PATH):
            return f"the test Slurm needs {tool}"
    return None


class Job:
    def __init__(self, slurm: "Slurm", id: str) -> None:
        self.slurm = slurm
        self.id = id
        self.dir = slurm.sandbox.root / id  # of its own cluster

    def __repr__(self) -> str:
        return f"job {self.id} ({self.field('JobState')}), which printed:\n{self.output[-4000:]}"

    @property
    def output(self) -> str:
        """Both streams, of all its runs."""
        path = self.slurm.sandbox.work / f"slurm-{self.id}.out"
        return path.read_text(errors="replace") if path.exists() else ""

    def field(self, name: str) -> str:
        """Of `scontrol show job`."""
        found = re.search(rf"\b{name}=(\S*)", self.slurm.run("scontrol", "show", "job", self.id))
        assert found, name
        return found[1]

    def wait(self, status: int | None = 0, timeout_s: float = DEADLINE_S) -> "Job":
        """Waits for its end, which must be with `status` unless that is None."""
        wait_until(lambda: self.field("JobState") not in ACTIVE, f"job {self.id}", timeout_s)
        assert status is None or self.field("ExitCode") == f"{status}:0", self
        return self

    def wait_for_output(self, text: str, timeout_s: float = DEADLINE_S) -> None:
        def seen() -> bool:
            ended = self.field("JobState") not in ACTIVE
            assert text in self.output or not ended, f"no {text!r} from {self!r}"
            return text in self.output

        wait_until(seen, f"{text!r} from job {self.id}", timeout_s)

    def cancel(self, *options: Word) -> None:
        self.slurm.run("scancel", *options, self.id)


class Slurm:
    """Needs the sandbox's bed. All of the sandbox's commands then find this Slurm."""

    def __init__(self, sandbox: Sandbox) -> None:
        assert sandbox.bed
        self.sandbox = sandbox
        self.bed = sandbox.bed
        self.folder = self.bed.folder / "slurm"
        self._serial = itertools.count()
        self._daemons: list[Process] = []
        self._configure()
        try:
            for host in self.bed.hosts:
                self._start(host)
            wait_until(lambda: self.node_states() == ["idle"] * 3, "Slurm's nodes to be idle")
        except BaseException:
            self._stop_daemons()
            raise

    def __enter__(self) -> "Slurm":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels all jobs, and prints their output and their clusters' logs."""
        try:
            self.run("scancel", "--partition=all")
            wait_until(lambda: not self.jobs("PENDING,RUNNING"), "Slurm's jobs to be cancelled")
            wait_until(lambda: not self.sandbox.processes("slurmstepd"), "Slurm's steps to end")
        finally:
            self._stop_daemons()
            for path in [*self.sandbox.work.glob("slurm-*.out"), *self.sandbox.root.rglob("*log")]:
                print(f"{path}:\n{path.read_text(errors='replace')[-8000:]}")

    def run(self, *words: Word, **run: Any) -> str:
        """The output of a command on the login node. The keywords are those of Sandbox.run."""
        return self.sandbox.run(*words, **run).stdout

    def sbatch(
        self,
        script: str,
        *options: Word,
        env: Mapping[str, str | None] | None = None,
        user: str | None = None,
    ) -> Job:
        """Submits lines of bash. The job has no INSPAN_DIR or INSPAN_LOCAL unless `env` says so."""
        path = self.sandbox.work / f"script-{next(self._serial)}"
        path.write_text(f"#!/bin/bash\n{script}\n")
        become = self.become(user) if user else []
        env = {"INSPAN_DIR": None, "INSPAN_LOCAL": None, **machine(CORES), **(env or {})}
        said = self.run(*become, "sbatch", "--open-mode=append", *options, path, env=env)
        return Job(self, said.split()[-1])

    @staticmethod
    def become(user: str) -> list[str]:
        """What runs the rest of a command line as that user."""
        return ["setpriv", f"--reuid={user}", "--regid=nogroup", "--clear-groups"]

    def jobs(self, states: str = ",".join(ACTIVE)) -> list[Job]:
        return [Job(self, id) for id in self.run("squeue", "-ho%A", "-t", states).split()]

    def node_states(self) -> list[str]:
        return self.run("sinfo", "-hNo%T", status=None).split()

    def _configure(self) -> None:
        self.folder.mkdir()
        conf = self.folder / "slurm.conf"
        conf.write_text(CONFIGURATION.format(folder=self.folder, cores=CORES))
        for number in range(2):
            os.mknod(self.folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        gres = f"NodeName=h[2-3] Name=gpu File={self.folder}/gpu[0-1]\n"
        (self.folder / "gres.conf").write_text(gres)
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        for host in self.bed.hosts:
            self.bed.set_env(host, SLURM_CONF=str(conf))

    def _spawn(self, host: str, *words: str) -> None:
        """Not as the sandbox's child: those are killed before the jobs have been cancelled."""
        command = self.bed.command(host, words, {"PATH": SYSTEM_PATH})
        self._daemons.append(Process(command, words[0], self.folder / f"{words[0]}-{host}"))

    def _start(self, host: str) -> None:
        self.run("mkdir", "/run/munge", "/run/slurmctld", "/run/slurmd", host=host)
        key = f"--key-file={self.folder}/munge.key"
        self._spawn(host, "munged", "--foreground", "--force", key, "--seed-file=/run/munge/seed")
        self._daemons[-1].wait_for_output("work thread")
        if host == self.bed.hosts[0]:
            self._spawn(host, "slurmctld", "-D")
            self._daemons[-1].wait_for_output("Running as primary controller")
        self._spawn(host, "slurmd", "-D")

    def _stop_daemons(self) -> None:
        for daemon in self._daemons:
            daemon.popen.kill()
            daemon.wait(None)
