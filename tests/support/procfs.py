"""Finding, measuring and ending processes through /proc."""

import contextlib
import os
import signal
from collections.abc import Callable
from pathlib import Path

from .waiting import wait_until


def _read(pid: int, name: str) -> str:
    """A file of /proc/PID, or nothing if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def _status(pid: int, field: str) -> str:
    for line in _read(pid, "status").splitlines():
        if line.startswith(f"{field}:"):
            return line.split()[1]
    return ""


def is_alive(pid: int) -> bool:
    """Whether the process exists and is no zombie."""
    return _status(pid, "State") not in ("", "Z", "X")


def command_line(pid: int) -> list[str]:
    return _read(pid, "cmdline").split("\0")[:-1]


def name(pid: int) -> str:
    return _read(pid, "comm").strip()


def peak_memory(pid: int) -> int:
    """The most bytes that a process has had resident; 0 if it has gone."""
    return int(_status(pid, "VmHWM") or 0) * 1024


def network_namespace(pid: int) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/ns/net")
    except OSError:
        return None


def find(matches: Callable[[int], bool]) -> list[int]:
    """The live processes that match."""
    pids = (int(entry) for entry in os.listdir("/proc") if entry.isdigit())
    return sorted(pid for pid in pids if matches(pid) and is_alive(pid))


def with_variable(variable: str, value: str) -> list[int]:
    """The live processes that were started with this in their environment."""
    return find(lambda pid: f"{variable}={value}" in _read(pid, "environ").split("\0"))


def kill_all(select: Callable[[], list[int]]) -> None:
    """Kills what `select` returns until it returns nothing, since processes may be forking."""

    def none_left() -> bool:
        pids = select()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    wait_until(none_left, "killed processes to go")
