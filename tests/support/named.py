"""Drives tests/programs/named, which never starts a cluster."""

from collections import Counter
from typing import Any

from .process import Process
from .sandbox import Sandbox, Word
from .stream import Stream

# From <inspan/error.h>.
EBUSY = -14
ECHANGED = -15
EDAMAGED = -16
EFULL = -17
EDENIED = -18


class Named(Stream):
    """A Stream whose job is called "job", and stays the same job whatever its rules and options.

    The options `altered`, `detached` and `take_over` are the program's variables of those names.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox, sandbox.tree.program("named"))
        self.store = sandbox.work / "job.inspan"

    def spawn(
        self, *rules: str, host: str | None = None, env: Any = None, **options: Word
    ) -> Process:
        own = {"altered", "detached", "take_over"} & options.keys()
        variables = {key.upper(): str(options.pop(key)) for key in own}
        words = " ".join(map(str, self.words(*rules, **options)[1:]))
        variables |= {"UNCHECKED": words, **(env or {})}
        return self.sandbox.spawn(self.program, "--name=job", host=host, env=variables)

    def runs(self, log: str) -> Counter[int]:
        """How often each package is in a log."""
        return Counter(entry.package for entry in self.logged(log))


def once(count: int) -> Counter[int]:
    return Counter(range(count))
