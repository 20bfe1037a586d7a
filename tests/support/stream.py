"""Drives tests/programs/stream and async, whose rules are listed in programs/checked/rules.h."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .process import Process
from .sandbox import Sandbox, Word
from .waiting import DEADLINE_S, wait_until

# From <inspan/error.h>.
EFAILED = -1
EINVAL = -2
ENOCLUSTER = -3
ESTOPPED = -4
ECANCELLED = -5
ENOFIT = -6
ELIMIT = -7
ESETUP = -8
ECALLBACK = -9

# A count that no test lives to see the end of.
ENDLESS = 10**15


class Entry(NamedTuple):
    """A line that the action `log=FILE` wrote."""

    package: int
    attempt: int
    pid: int
    host: str


class Stream:
    """`stream.run("work,index=3,segfault", count=10, on_error="ignore")` gives the program a
    `--in` for each rule and an option for each keyword; True stands for a flag."""

    def __init__(self, sandbox: Sandbox, program: Path) -> None:
        self.sandbox = sandbox
        self.program = program

    def words(self, *rules: str, **options: Word) -> list[Word]:
        words: list[Word] = [self.program, *(f"--in={rule}" for rule in rules)]
        for key, value in options.items():
            option = "--" + key.replace("_", "-")
            if value is not False:
                words.append(option if value is True else f"{option}={value}")
        return words

    def spawn(
        self,
        *rules: str,
        host: str | None = None,
        env: Mapping[str, str | None] | None = None,
        **options: Word,
    ) -> Process:
        return self.sandbox.spawn(*self.words(*rules, **options), host=host, env=env)

    def run(
        self, *rules: str, status: int | None = 0, timeout_s: float = DEADLINE_S, **spawn: Any
    ) -> Any:
        """Returns the summary. Status 0 means that every result came once and was right."""
        return self.spawn(*rules, **spawn).wait(status, timeout_s).json()

    def release(self, name: str) -> None:
        """Lets go whatever is in the action `await=NAME`."""
        (self.sandbox.work / name).touch()

    def logged(self, name: str) -> list[Entry]:
        path = self.sandbox.work / name
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [Entry(int(a), int(b), int(c), host) for a, b, c, host in map(str.split, lines)]

    def wait_for_log(self, name: str, lines: int = 1) -> list[Entry]:
        wait_until(lambda: len(self.logged(name)) >= lines, f"{lines} lines in the log '{name}'")
        return self.logged(name)
