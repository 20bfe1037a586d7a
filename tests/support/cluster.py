"""A cluster, as seen through the command line."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .process import Process
from .sandbox import Sandbox, Word
from .waiting import DEADLINE_S, wait_until

Json = dict[str, Any]


def machine(cores: int) -> dict[str, str]:
    """The environment that makes a worker see that many cores."""
    return {"HWLOC_SYNTHETIC": f"pack:1 core:{cores} pu:1"}


class Cluster:
    """The cluster of a directory, whoever started it. Its commands run on `host`."""

    def __init__(self, sandbox: Sandbox, dir: Path | None = None, host: str | None = None) -> None:
        self.sandbox = sandbox
        self.dir = dir or sandbox.dir
        self.host = host

    def inspan(self, subcommand: str, *words: Word, **run: Any) -> Process:
        """Runs `inspan SUBCOMMAND` on this cluster. The keywords are those of Sandbox.run."""
        run.setdefault("host", self.host)
        return self.sandbox.run("inspan", subcommand, "--dir", self.dir, *words, **run)

    def up(
        self,
        ranks: int | None = None,
        hosts: Sequence[str] = (),
        options: Sequence[Word] = (),
        env: Mapping[str, str | None] | None = None,
    ) -> None:
        rank_words: list[Word] = ["--ranks", ranks] if ranks else []
        host_words = ["--hosts", ",".join(hosts)] if hosts else []
        self.inspan("up", *rank_words, *host_words, *options, env=env)

    def down(self, *options: Word) -> None:
        self.inspan("down", *options)

    def status(self) -> Json:
        """What `inspan status --json` prints."""
        status: Json = self.inspan("status", "--json").json()
        return status

    def status_if_up(self) -> Json | None:
        answer = self.inspan("status", "--json", status=None)
        assert answer.returncode in (0, 69), answer
        return None if answer.returncode else answer.json()

    def wait_for(
        self, condition: Callable[[Json], object], what: str, timeout_s: float = DEADLINE_S
    ) -> Json:
        """Returns the first status that meets `condition`. The broker may be down meanwhile."""

        def met() -> Json | None:
            status = self.status_if_up()
            return status if status and condition(status) else None

        return wait_until(met, what, timeout_s)

    def wait_for_job(
        self, condition: Callable[[Json], object], what: str, timeout_s: float = DEADLINE_S
    ) -> Json:
        """Returns the first job in the status that meets `condition`."""
        status = self.wait_for(lambda status: any(map(condition, status["jobs"])), what, timeout_s)
        job: Json = next(filter(condition, status["jobs"]))
        return job

    def wait_for_stall(self) -> Json:
        """Returns the only job once it has results, and then twice shows no progress."""
        seen: list[tuple[int, int]] = []

        def stalled(status: Json) -> bool:
            seen.extend((job["submitted"], job["done"]) for job in status["jobs"])
            return len(seen) >= 3 and seen[-1] == seen[-2] == seen[-3] and seen[-1][1] > 0

        job: Json = self.wait_for(stalled, "the job to stall")["jobs"][0]
        return job

    def cores(self) -> int:
        """Of all workers: the number of lanes that a job of one core a package can have."""
        return sum(worker["cores"] for worker in self.status()["workers"])

    def log(self) -> str:
        return "".join(path.read_text(errors="replace") for path in self.dir.glob("*log"))
