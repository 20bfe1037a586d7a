"""Finding the processes of a cluster, to do them harm."""

import contextlib
import json
import os
import signal

from .cluster import Cluster, Json


def send(pid: int, number: int = signal.SIGKILL) -> bool:
    """Signals a process, and returns whether it was there."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
        return True
    return False


def launcher_of(cluster: Cluster) -> int:
    return int(json.loads((cluster.dir / "launch").read_text())["launcher"]["pid"])


def workers_up(status: Json, host: str | None = None) -> list[int]:
    """The pids of the workers that the broker counts on, on any host or on one."""
    up = (worker for worker in status["workers"] if worker["state"] == "up")
    return [worker["pid"] for worker in up if host in (None, worker["host"])]
