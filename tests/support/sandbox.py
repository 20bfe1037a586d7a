"""The folders, environment and processes of one test."""

import itertools
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import procfs, sanitizers
from .bed import Bed
from .process import Process
from .tree import Tree
from .waiting import DEADLINE_S, wait_until

# Not INSPAN_…, which the product is free to filter.
MARKER = "TEST_SANDBOX"

# Longer than anything should take to end by itself.
LINGER_S = 15.0

Word = str | int | os.PathLike[str]


class Sandbox:
    """Runs commands as a user with a fresh account would, and knows all that they start.

    work   the working directory
    dir    the cluster directory ($INSPAN_DIR); it is not made here
    root   $INSPAN_ROOT, which holds `dir`
    home   $HOME
    tmp    $TMPDIR, except on the bed, whose hosts have their own
    env    the whole environment of commands; nothing is inherited
    bed    the test hosts, once `add_bed` has been called
    """

    def __init__(self, tree: Tree, folder: Path, work: Path) -> None:
        self.tree = tree
        self.work = work
        self.root = folder / "clusters"
        self.dir = self.root / "cluster"
        self.home = folder / "home"
        self.tmp = folder / "tmp"
        self.bed: Bed | None = None
        self._folder = folder
        self._logs = folder / "logs"
        self._serial = itertools.count()
        self._children: list[Process] = []
        self._id = uuid.uuid4().hex
        for path in (self.home, self.tmp, self._logs):
            path.mkdir()
        # Looked up as the build did, so that the launcher fits the MPI library.
        self._mpi_bin = Path(shutil.which("mpirun") or "/usr/bin/mpirun").parent
        self.env = {
            MARKER: self._id,
            "PATH": f"{tree.bin}:{self._mpi_bin}:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
            "INSPAN_DIR": str(self.dir),
            "INSPAN_ROOT": str(self.root),
            "INSPAN_LOCAL": "1",
            "POCL_CACHE_DIR": str(tree.build / "pocl-cache"),
            **(sanitizers.env(self._logs) if tree.sanitized else {}),
        }

    def spawn(
        self,
        *words: Word,
        env: Mapping[str, str | None] | None = None,
        cwd: Path | None = None,
        host: str | None = None,
        input: str | bytes | None = None,
        **popen: Any,
    ) -> Process:
        """Starts a command in a session of its own. It is killed at the end of the test.

        `env` adds variables, or removes those that are None. With a bed, the command runs on
        `host`, by default the first. The other keywords are those of subprocess.Popen.
        """
        command = [str(word) for word in words]
        title = " ".join(command)[:300]
        files = self._logs / str(next(self._serial))
        added = {key: value for key, value in (env or {}).items() if value is not None}
        removed = [key for key, value in (env or {}).items() if value is None]
        if self.bed:
            unset = ["env", *(f"--unset={key}" for key in removed)]
            host = host or self.bed.hosts[0]
            command = self.bed.command(host, unset + command, added, cwd or self.work)
        else:
            assert host is None, "a host needs the bed"
            kept = {key: value for key, value in self.env.items() if key not in removed}
            popen |= {"env": kept | added, "cwd": cwd or self.work}
        files.write_bytes(os.fsencode(input or b""))
        with open(os.devnull if input is None else files, "rb") as stdin:
            process = Process(command, title, files, **{"stdin": stdin} | popen)
        self._children.append(process)
        return process

    def run(
        self, *words: Word, status: int | None = 0, timeout_s: float = DEADLINE_S, **spawn: Any
    ) -> Process:
        """`spawn`, and wait for the end, which must be with `status` unless that is None."""
        return self.spawn(*words, **spawn).wait(status, timeout_s)

    def add_bed(self) -> Bed:
        """Makes three hosts, whose logins get `env` as it is now."""
        visible = [self.tree.source, self.tree.build, self._mpi_bin.parent, self._folder, self.work]
        env = {key: value for key, value in self.env.items() if key != "TMPDIR"}
        self.bed = Bed(self._folder / "bed", visible, env)
        return self.bed

    def processes(self, name: str | None = None) -> list[int]:
        """The ids of this test's live processes on any host; or only those of a program."""
        pids = procfs.with_variable(MARKER, self._id)
        return [pid for pid in pids if name is None or procfs.name(pid) == name[:15]]

    def peak_memory(self) -> int:
        """The most bytes that any one of the live processes has had resident."""
        return max(map(procfs.peak_memory, self.processes()))

    def wait_until_empty(self, timeout_s: float = DEADLINE_S) -> None:
        wait_until(lambda: not self.processes(), "the test's processes to end", timeout_s)

    def kill_children(self) -> None:
        """Kills what `spawn` started, but not their descendants."""
        for child in self._children:
            child.popen.kill()
            child.popen.communicate()
        self._children.clear()

    def close(self, linger_s: float = LINGER_S) -> list[str]:
        """Ends everything, and returns complaints: processes that stayed, sanitizers' reports."""
        self.kill_children()
        complaints = []
        try:
            self.wait_until_empty(linger_s)
        except TimeoutError:
            complaints = [f"left behind: {procfs.command_line(pid)}" for pid in self.processes()]
        procfs.kill_all(self.processes)
        if self.bed:
            self.bed.close()
        return complaints + sanitizers.reports(self._logs)
