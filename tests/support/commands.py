"""For tests of `inspan run` and its kin."""

import contextlib
import json
import os
from collections.abc import Iterable
from typing import Any

from .process import Process
from .waiting import wait_until

AWKWARD = [
    b"two  words",
    b'it\'s "quoted" \\',
    b"$(touch pwned) `touch pwned` $HOME; touch pwned",
    b"{} {index} {a,b} *",
    b"new\nline",
    b"\xff\xc3 not UTF-8 \xed\xa0\x80",
    b"\x1b[31m\x7f\xc2\x9b",
    "é€😀".encode(),
    b"=1+1",
    b"-n",
]


def await_file(name: str) -> str:
    """A command for sh."""
    return f"until [ -e {name} ]; do sleep 0.01; done"


def lines_of(values: Iterable[object]) -> str:
    return "".join(f"{value}\n" for value in values)


def records(process: Process) -> list[dict[str, Any]]:
    """What --json printed, which must be UTF-8."""
    return [json.loads(line.decode()) for line in process.stdout_bytes.splitlines()]


class Terminal:
    """A pseudo-terminal; `streams` are the keywords that give it to a process."""

    def __init__(self) -> None:
        self._master, self._slave = os.openpty()
        os.set_blocking(self._master, False)
        self._written = b""
        self.streams = {"stdout": self._slave, "stderr": self._slave}

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._master)
        os.close(self._slave)

    def _read(self) -> str:
        with contextlib.suppress(BlockingIOError):
            while True:
                self._written += os.read(self._master, 1 << 16)
        return self._written.decode()

    def wait_for(self, text: str) -> None:
        wait_until(lambda: text in self._read(), f"{text!r} on the terminal")

    def screen(self) -> str:
        """What has not been erased."""
        return "\n".join(line.rpartition("\r\x1b[K")[2] for line in self._read().split("\r\n"))
